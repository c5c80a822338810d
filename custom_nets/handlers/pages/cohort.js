// Sorts and filters the table's rows, which arrive least trusted first.
const ROWS_AT_A_TIME = 100;
const byId = (id) => document.getElementById(id);
const body = document.querySelector("tbody"), rows = [...body.rows], filters = byId("filters");
const sorters = [...document.querySelectorAll("th button")];
const compareNames = new Intl.Collator(undefined, { numeric: true }).compare;
let state = history.state ?? { status: "", words: "", key: "trust", order: 1, limit: ROWS_AT_A_TIME };

function sortRows(chosen, { key, order }) {
  if (key === "trust") return order > 0 ? chosen : chosen.reverse();
  const read = (row) => (key === "name" ? row.querySelector(".name").textContent : +row.cells[key]?.dataset.value);
  // A figure that is not known comes last in either order.
  const compare = key === "name" ? (a, b) => order * compareNames(a, b) : (a, b) => isNaN(a) - isNaN(b) || order * (a - b);
  return chosen.map((row) => [read(row), row]).sort(([a], [b]) => compare(a, b)).map(([, row]) => row);
}

function show(limit = state.limit) {
  const words = state.words.trim().toLowerCase();
  const chosen = rows.filter((row) => (!state.status || row.className === state.status)
    && (!words || row.cells[1].textContent.toLowerCase().includes(words)));
  body.replaceChildren(...sortRows(chosen, state).slice(0, limit));
  for (const control of filters.elements) if (control.value !== state[control.name]) control.value = state[control.name];
  for (const sorter of sorters) sorter.dataset.order = sorter.value === state.key ? state.order : 0;
  byId("shown").textContent = `Showing ${body.rows.length} of ${chosen.length}.`;
  byId("more").hidden = chosen.length <= limit;
}

function change(changes) {
  state = { ...state, limit: ROWS_AT_A_TIME, ...changes };
  show();
  history.replaceState(state, "");
}

// A study's page is written before the cohort's order is known, so its link to the next study leads through here.
function openNextToReview() {
  const waiting = rows.filter((row) => row.matches(".review, .unassessed") && row.querySelector("a"));
  const next = waiting[waiting.findIndex((row) => `#${row.id}` === location.hash) + 1];
  if (next) location.replace(next.querySelector("a").href);
  else byId("finished").hidden = false;
}

if (location.hash.startsWith("#after-")) openNextToReview();
show();
document.body.classList.remove("loading");
filters.hidden = false;
filters.oninput = ({ target }) => change({ [target.name]: target.value });
filters.onsubmit = (event) => event.preventDefault();
byId("more").onclick = () => change({ limit: state.limit + ROWS_AT_A_TIME });
for (const sorter of sorters) {
  sorter.onclick = () => change({ key: sorter.value, order: sorter.value === state.key ? -state.order : 1 });
}
addEventListener("beforeprint", () => show(Infinity));
addEventListener("afterprint", () => show());
