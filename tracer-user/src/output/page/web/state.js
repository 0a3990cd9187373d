// The view lives in the URL, so that reload, Back and a shared link keep it.

/** @returns {State} */
const readState = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

let state = readState();

/** For a change that selects something else in time. The zoom and the open row were about the last one. */
const ANEW = { view: "", at: "", range: "", phase: "", callers: "", callees: "", open: "" };

/** An empty value removes its key. @param {State} changes @param {boolean} replaces Whether Back is to skip the present view. */
function update(changes, replaces = false) {
  const entries = Object.entries({ ...state, ...changes }).filter(([, value]) => value);
  state = Object.fromEntries(entries);
  const hash = `#${new URLSearchParams(entries)}`;
  if (hash !== (location.hash || "#")) history[replaces ? "replaceState" : "pushState"](null, "", hash);
  dispatchEvent(new Event("viewchange"));
}

addEventListener("popstate", () => {
  state = readState();
  dispatchEvent(new Event("viewchange"));
});

/** The whole numbers in a value of the state, which anyone can have typed. @param {string | undefined} text */
const numbersIn = (text) => (text ?? "").split("_").filter((word) => /^\d{1,18}$/.test(word)).map(Number);

/** @param {number[]} numbers */
const textOf = (...numbers) => numbers.map(Math.round).join("_");
