// What each control on a project's page does.
import { chooseFile, createElement, queryAll, queryOne } from "./dom.js";
import "./keys.js";
import { openStep, pageState, render, showsResult } from "./panel.js";
import { describeScreen, toolState } from "./pointer.js";
import "./points.js";
import { API, connection, pollState, sendAction, uploadFile, waitUntilIdle } from "./sync.js";
import { requestRedraw, view, zoom } from "./viewer.js";

const FREE_TEXT_CHOICES = ["title", "number", "artist", "medium", "condition", "conservator", "notes"];
const REPEATABLE_ACTIONS = ["undo", "redo", "widen"];

function onClick(selector, handler) {
  for (const element of queryAll(selector)) {
    element.addEventListener("click", (event) => {
      if (!connection.state) return;
      handler(element.dataset, event);
      render();
    });
  }
}

async function downloadOutput(outputKind) {
  const { result } = describeScreen();
  await waitUntilIdle();
  if (outputKind === "archive") {
    if (!await sendAction({ do: "pack", result })) return;
    await waitUntilIdle({ jobs: true });
    if (!connection.state.packed) return;
  }
  const [path, name] = outputKind === "marks" ? ["marks", `${connection.state.name} marks.png`] : [`results/${result}/${outputKind}`, ""];
  createElement("a", { href: `${API}/${path}`, download: name }).click();
}

onClick("[data-step]", ({ step }) => openStep(step));
onClick("[data-do]", async (data, event) => {
  if (event.detail > 1 && !REPEATABLE_ACTIONS.includes(data.do)) return; // the second half of a double click
  const wasAccepted = sendAction({ ...describeScreen(), ...data });
  if (["restore", "fade"].includes(data.do)) pageState.newestNumber = connection.state.results.at(-1)?.number ?? 0;
  if (await wasAccepted && data.then) openStep(data.then);
});
onClick("#strip", (_, { target }) => {
  const result = target.closest("[data-result]")?.dataset.result;
  if (!result) return;
  sendAction({ do: "show", result });
  if (!showsResult()) openStep("compare");
});
onClick("[data-tool]", ({ tool }) => {
  const defaultTool = { compare: "split", download: "move" }[pageState.step];
  toolState.tool = tool === toolState.tool && defaultTool ? defaultTool : tool;
});
onClick("[data-upload]", ({ upload: role }, { currentTarget }) => {
  const isForDetection = currentTarget.id === "add-infrared";
  chooseFile(async (file) => {
    if (!await uploadFile(role, file) || !isForDetection) return;
    sendAction({ do: "choose", key: "detection_image", value: "guide" });
  });
});
onClick("[data-download]", ({ download: outputKind }, event) => event.detail > 1 || downloadOutput(outputKind));
onClick("#reset-close-ups", () => sendAction({ do: "choose", key: "close_ups", value: [] }));
onClick("#hide", () => (pageState.hidden = !pageState.hidden));
onClick("[data-zoom]", ({ zoom: mode }) => {
  if (mode === "fit") view.fitted = true;
  else zoom({ in: 1.6, out: 1 / 1.6, actual: 1 / view.scale }[mode]);
  requestRedraw();
});

for (const input of queryAll("[data-choice]")) {
  const key = input.dataset.choice;
  const isNumeric = ["number", "range"].includes(input.type);
  // Free text is saved as it is typed. Any other value is saved once it is whole.
  input.addEventListener(FREE_TEXT_CHOICES.includes(key) || ["range", "select-one"].includes(input.type) ? "input" : "change", () => {
    const value = isNumeric ? (input.value === "" ? null : Number(input.value)) : input.value;
    sendAction({ do: "choose", key, value, seen: input.dataset.seen });
    input.dataset.seen = input.value;
    const retouching = input.closest("#compare") && queryOne("[data-do=retouch][aria-pressed=true]")?.dataset.value;
    if (retouching) sendAction({ do: "retouch", value: retouching, ...describeScreen() });
  });
}
queryOne("#name").onchange = ({ target }) => {
  sendAction({ do: "rename", value: target.value });
  target.blur();
};
queryOne("#versus").oninput = ({ target }) => (pageState.versus = target.value);
addEventListener("input", render);
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault()); // or the browser would leave

connection.onchange = render;
pollState();
