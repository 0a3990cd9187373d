# actionlint checks an Action through a workflow that uses it. This one has every input and output.
name: memory
on: push
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - id: gate
        uses: ./
        with:
          run: python3 job.py
          max: peak_footprint=512MiB
          budget: memory.toml
          baseline: memory.json
          tolerance: 2%
          update-baseline: false
          runs: 3
          name: job
          arguments: --compare=peak_anon
          working-directory: .
          tracer: target/release/tracer
      - if: always()
        env:
          STATUS: ${{ steps.gate.outputs.status }}
          RESULTS: ${{ steps.gate.outputs.results }}
        run: echo "$STATUS" && ls "$RESULTS"
