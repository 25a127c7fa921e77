const byId = id => document.getElementById(id);
const brief = number => number.toLocaleString("en", { maximumSignificantDigits: 4 });
const tiny = number => number.toExponential(2).replace(/\.?0+e/, "e");
const MOST_DRAWN = 60;
let again = null;  // the past question that was picked, whose δ a repeat must have

// Everything is made as elements, so that text stays text.
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const tableOf = (header, rows) => element("table",
  element("thead", element("tr", ...header.map(cell => element("th", cell)))),
  element("tbody", ...rows.map(row => element("tr", ...row.map(cell => element("td", cell))))));

// With no more decimals than the interval bears out.
function figure(value, { low, high }) {
  if (typeof value === "string") return value;
  const places = low === null ? 6 : Math.min(Math.max(1 - Math.floor(Math.log10((high - low) / 2)), 0), 12);
  return value.toLocaleString("en", { maximumFractionDigits: places });
}

function showBudget(budget) {
  Object.assign(byId("bar"), { max: budget.epsilon || 1, value: budget.remaining });
  byId("left").textContent = `ε = ${brief(budget.remaining)} left of ${brief(budget.epsilon)}`
    + (budget.delta ? `, and δ = ${tiny(budget.remaining_delta)}` : "");
  const paid = budget.log.filter(entry => entry.outcome === "answered").slice(-10).reverse();
  byId("history").hidden = !paid.length;
  byId("log").replaceChildren(...paid.map(entry => Object.assign(element("button", entry.question), {
    onclick() {
      [byId("sql").value, byId("by").value, byId("amount").value] = [entry.question, "epsilon", entry.epsilon];
      byId("mechanism").value = entry.delta ? "gaussian" : "laplace";
      again = entry;
    },
  })));
}

function showAnswer({ rows, epsilon, cached }) {
  const groups = Object.keys(rows[0].group), names = rows[0].values.map(each => each.name);
  const cell = each => element("span", figure(each.value, each), ...(each.low === null ? [] : [
    Object.assign(element("div", `${figure(each.low, each)} to ${figure(each.high, each)}`), { className: "quiet" })]));
  const cost = cached ? `This was asked before at ε = ${brief(epsilon)}, so it was free.` : `This cost ε = ${brief(epsilon)}.`;
  byId("result").append(
    element("h2", "Answer"), element("p", `${cost} Each value has its 95% interval.`),
    tableOf([...groups, ...names], rows.map(row => [...Object.values(row.group), ...row.values.map(cell)])));
  byId("result").querySelectorAll(`tr > :nth-child(-n + ${groups.length})`).forEach(each => each.className = "group");
  const drawn = rows.slice(0, MOST_DRAWN), y = drawn.map((_, index) => index);
  names.forEach((name, at) => {
    const values = drawn.map(row => row.values[at]), plot = element("div");
    if (values[0].low === null) return;
    plot.style.height = `${70 + 28 * drawn.length}px`;
    byId("result").append(element("h3", name + (rows.length > drawn.length ? `, in the first ${MOST_DRAWN} groups` : "")), plot);
    chart(plot, [{
      x: values.map(each => each.value), y, mode: "markers", marker: { color: colour("accent"), size: 8 }, hoverinfo: "x",
      error_x: { array: values.map(each => each.high - each.value), arrayminus: values.map(each => each.value - each.low),
                 color: colour("accent"), thickness: 1.5 },
    }], { showgrid: true }, {
      tickvals: y, ticktext: drawn.map(row => asText(Object.values(row.group).join(", ") || "all")), range: [y.length - 0.5, -0.5],
    }, { hovermode: "closest" });
  });
}

function showExplanation({ epsilon, delta, values, rows_per_group: size, basis }) {
  const known = number => number === null ? "not known" : brief(number);
  byId("result").append(
    element("h2", "If you ask this"),
    element("p", `It will cost ε = ${brief(epsilon)}${delta ? ` and δ = ${tiny(delta)}` : ""}, unless it was asked before.`),
    tableOf(["", "Expected error", "95% margin"], values.map(each => [each.name, known(each.error), known(each.margin)])),
    Object.assign(element("p", (size === null ? "" : `About ${brief(Math.round(size))} rows in a group. `) + basis), { className: "quiet" }));
}

async function call(path, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`${location.origin}/api/${path}`, options).catch(() => {
    throw new Error("The server did not answer. Ask again: if this was paid for, it will be free.");
  });
  const found = await response.json();
  if (!response.ok) throw new Error(found.error);
  return found;
}

byId("ask").onsubmit = async event => {
  event.preventDefault();
  const action = event.submitter.value, buttons = event.target.querySelectorAll("button");
  buttons.forEach(button => button.disabled = true);
  byId("problem").hidden = byId("result").hidden = true;
  try {
    const asked = { sql: byId("sql").value, [byId("by").value]: +byId("amount").value, mechanism: byId("mechanism").value };
    if (again?.question === asked.sql && again.epsilon === asked.epsilon && asked.mechanism === "gaussian") asked.delta = again.delta || null;
    const found = await call(action, asked);
    byId("result").querySelectorAll(".js-plotly-plot").forEach(each => Plotly.purge(each));
    byId("result").replaceChildren();
    byId("result").hidden = false;
    (action === "query" ? showAnswer : showExplanation)(found);
    showBudget(await call("budget"));
  } catch (error) {
    Object.assign(byId("problem"), { textContent: error.message, hidden: false });
  }
  buttons.forEach(button => button.disabled = false);
};
