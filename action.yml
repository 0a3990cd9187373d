name: tracer memory gate
description: Run a command, fail if it needs more memory than its limits or its baseline allow, and say what grew.
branding:
  icon: activity
  color: blue

inputs:
  run:
    description: The command to measure, as a bash script.
    required: true
  max:
    description: Limits such as peak_footprint=512MiB, one on each line.
    required: false
  budget:
    description: A TOML file of limits.
    required: false
  baseline:
    description: A short baseline, a JSON report or a recording to compare with.
    required: false
  tolerance:
    description: The growth over the baseline that passes, such as 2% or 2%+1MiB. The default is 5%.
    required: false
  update-baseline:
    description: With "true", write the baseline instead of comparing with it.
    required: false
    default: "false"
  runs:
    description: How many times to run the command. The median is judged.
    required: false
  name:
    description: What the summary and the result files call the job. The default is the command.
    required: false
  arguments:
    description: More flags for `tracer gate`, one on each line, such as --compare=peak_heap.
    required: false
  working-directory:
    description: Where the command runs. Paths in the other inputs start from here.
    required: false
    default: .
  tracer:
    description: The path of a tracer binary. Without one, the Action takes its version's release, or builds one with cargo.
    required: false

outputs:
  status:
    description: The exit status of `tracer gate`.
    value: ${{ steps.gate.outputs.status }}
  results:
    description: A folder with report.json, verdict.json, junit.xml, summary.md, bencher.json and benchmark.json.
    value: ${{ steps.gate.outputs.results }}

runs:
  using: composite
  steps:
    - id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Inputs travel in the environment, so that none of them is pasted into a script.
      env:
        GATE_RUN: ${{ inputs.run }}
        GATE_MAX: ${{ inputs.max }}
        GATE_BUDGET: ${{ inputs.budget }}
        GATE_BASELINE: ${{ inputs.baseline }}
        GATE_TOLERANCE: ${{ inputs.tolerance }}
        GATE_UPDATE_BASELINE: ${{ inputs.update-baseline }}
        GATE_RUNS: ${{ inputs.runs }}
        GATE_NAME: ${{ inputs.name }}
        GATE_ARGUMENTS: ${{ inputs.arguments }}
        GATE_TRACER: ${{ inputs.tracer }}
        GATE_REPOSITORY: ${{ github.action_repository }}
        GATE_REF: ${{ github.action_ref }}
      run: bash "$GITHUB_ACTION_PATH/action/gate.sh"
