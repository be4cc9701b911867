// The strip of results. Each is followed by what was made from it.
import { createElement, queryOne, setVisible } from "./dom.js";
import { API, connection } from "./sync.js";

let lastStripKey = "";

export const getSelectedResult = () => connection.state.results.find(({ number }) => number === connection.state.selected);

export function describeResult({ number, label, parent, trial, preview }) {
  return `Result ${number}: ${label}${parent ? `, from ${parent}` : ""}${trial || preview ? " (not kept yet)" : ""}`;
}

export function listWarnings({ warnings = [], changed }) {
  const subject = changed.length > 1 ? "marks and the sketch have" : changed[0] === "marks" ? "marks have" : "sketch has";
  return [...warnings, ...(changed.length ? [`The ${subject} changed since this result was made.`] : [])];
}

function listDescendants(results, parent) {
  return results.filter((result) => result.parent === parent).flatMap((result) => [result, ...listDescendants(results, result.number)]);
}

function renderCard(result) {
  const { number, label, parent, trial, preview } = result;
  const warnings = listWarnings(result);
  const button = createElement(
    "button",
    { title: [describeResult(result), ...warnings].join("\n"), ariaLabel: describeResult(result), ariaPressed: number === connection.state.selected },
    createElement("img", { src: `${API}/results/${number}/thumbnail`, alt: "" }),
    createElement(
      "span",
      {},
      createElement("b", {}, `${number}`, parent ? ` from ${parent}` : ""),
      createElement("small", {}, label),
      trial || preview ? createElement("small", {}, "Not kept yet") : "",
      warnings.length ? createElement("small", { className: "warning" }, `⚠ ${warnings[0]}`) : "",
    ),
  );
  button.dataset.result = number;
  return createElement("li", { className: parent ? "derived" : "" }, button);
}

/** `isOnScreen` is whether the canvas shows the selected result. */
export function renderStrip(isOnScreen) {
  const { results, selected } = connection.state;
  const listed = listDescendants(results.filter((result) => !result.preview || result.number === selected), undefined);
  setVisible("#strip", listed.length);
  queryOne("#strip").classList.toggle("inactive", !isOnScreen);
  const stripKey = JSON.stringify([listed, selected]);
  if (stripKey === lastStripKey) return;
  lastStripKey = stripKey;
  const hadFocus = queryOne("#strip").contains(document.activeElement);
  queryOne("#strip").replaceChildren(...listed.map(renderCard));
  const selectedButton = queryOne("#strip [aria-pressed=true]");
  selectedButton?.scrollIntoView({ block: "nearest", inline: "nearest" });
  if (hadFocus) selectedButton?.focus();
}
