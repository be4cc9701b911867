// A control's shortcut is its data-key. Those in a step work while it is open.
import { queryAll, queryOne } from "./dom.js";
import { abandonStroke, toolState } from "./pointer.js";
import { render } from "./panel.js";
import { moveDivider, scene, view } from "./viewer.js";

const DIVIDER_STEP = 0.04; // of the canvas's width

const isTyping = ({ target }) => target.matches("textarea, select, input:not([type=range], [type=color]), dialog *");
const isUsable = (control) => control.checkVisibility() && !control.disabled;

for (const control of queryAll("[data-key]")) {
  control.title = [control.title, `Key: ${control.dataset.key.toUpperCase()}`].filter(Boolean).join(". ");
  control.ariaKeyShortcuts = control.dataset.key;
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !queryOne("dialog[open]")) {
    if (!abandonStroke() && isUsable(queryOne("#cancel"))) queryOne("#cancel").click();
    return;
  }
  if (isTyping(event) || event.altKey) return;
  const key = event.key === "=" ? "+" : event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey) {
    if (key !== "z" && key !== "y") return;
    queryOne(`[data-do=${key === "y" || event.shiftKey ? "redo" : "undo"}]`).click();
  } else if (key === " ") {
    if (!queryOne("main:hover")) return; // elsewhere it presses the button in focus
    toolState.isPanning = true;
    render();
  } else if (["arrowleft", "arrowright"].includes(key)) {
    if (!scene.versus || event.target.matches("input")) return;
    moveDivider(view.split + (key === "arrowleft" ? -DIVIDER_STEP : DIVIDER_STEP));
  } else if (key === "[" || key === "]") queryOne("#size").stepUp(key === "[" ? -4 : 4);
  else {
    const control = queryAll("[data-key]").find((candidate) => candidate.dataset.key.toLowerCase() === key && isUsable(candidate));
    if (!control) return;
    control.click();
  }
  event.preventDefault();
});

addEventListener("keyup", (event) => {
  if (event.key !== " " || !toolState.isPanning) return;
  event.preventDefault();
  toolState.isPanning = false;
  render();
});
