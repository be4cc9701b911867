// A mouse, pen, finger or trackpad on the painting.
import { queryOne } from "./dom.js";
import { sendAction, connection } from "./sync.js";
import { canvas, CLOSE_UP_SIZE, moveDivider, readPaintColour, toImageCoordinates, pan, requestRedraw, scene, view, zoom } from "./viewer.js";

export const toolState = { tool: "move", isPanning: false };
const ERASER_COLOUR = "#fff8";
const BRUSH_COLOURS = {
  loss: "#ff00c88c",
  crack: "#00beffc8",
  exclude: "#283cff78",
  damage: "white",
  sound: "black",
  contour: "black",
  patch: "#ffe6005a",
  patch_contour: "black",
  region: "#ffffff50",
  source: "#ff8c006e",
  erase: ERASER_COLOUR,
  undab: ERASER_COLOUR,
  unsketch: ERASER_COLOUR,
};
const CONTOUR_WIDTH = 2; // pixels of the screen
const DIVIDER_GRIP_WIDTH = 40; // pixels of the screen, on each side
const touches = new Map();
let [drag, lastPosition] = [null, null];

export const isBrushTool = () => toolState.tool in BRUSH_COLOURS || toolState.tool === "colour";
export const isContourTool = () => toolState.tool.endsWith("contour");
const getBrushWidth = () => (isContourTool() ? CONTOUR_WIDTH : Number(queryOne("#size").value));

/** What an action acts on, as this page shows it now. The server refuses the action if that is stale. */
export const describeScreen = () => ({
  result: connection.state.selected ?? 0,
  proposal: connection.state.proposal?.revision ?? "",
  sensitivity: scene.sensitivity,
  amount: scene.fading ?? 0,
});

/** Drops the stroke that is being drawn, and returns whether there was one. */
export function abandonStroke() {
  if (!drag?.points) return false;
  removeStroke(drag);
  drag = null;
  return true;
}

function removeStroke(stroke) {
  scene.strokes = scene.strokes.filter((other) => other !== stroke);
  requestRedraw();
}

function toggleCloseUp(point) {
  if (!point.every((value, axis) => value >= 0 && value < connection.state.size[axis])) return;
  const centres = connection.state.choices.close_ups;
  const others = centres.filter((centre) => Math.hypot(centre[0] - point[0], centre[1] - point[1]) > CLOSE_UP_SIZE / 4);
  sendAction({ do: "choose", key: "close_ups", value: others.length < centres.length ? others : [...centres, point.map(Math.floor)] });
}

async function pickColour(point) {
  const colour = await readPaintColour(point);
  if (colour) queryOne("#colour").value = `#${colour.map((level) => level.toString(16).padStart(2, "0")).join("")}`;
}

function startDrag(event) {
  const points = [toImageCoordinates(event)];
  if (event.button !== 0 || toolState.isPanning || toolState.tool === "move") return "move";
  if (toolState.tool === "split") return "split";
  if (toolState.tool === "select") sendAction({ do: "select", points, tolerance: Number(queryOne("#tolerance").value) });
  if (toolState.tool === "toggle") sendAction({ do: "toggle", points, ...describeScreen() });
  if (toolState.tool === "close_up") toggleCloseUp(points[0]);
  if (toolState.tool === "pick") pickColour(points[0]);
  if (!isBrushTool()) return null;
  const colour = queryOne("#colour").value;
  const stroke = { brush: toolState.tool, points, width: Math.min(4000, Math.max(1, getBrushWidth() / view.scale)), colour, ink: BRUSH_COLOURS[toolState.tool] ?? colour };
  scene.strokes.push(stroke);
  return stroke;
}

function handleTouchMove(event) {
  const [previous, other] = [touches.get(event.pointerId), [...touches].find(([id]) => id !== event.pointerId)?.[1]];
  const distanceToOther = (touch) => Math.hypot(touch.x - other.x, touch.y - other.y) + 1;
  touches.set(event.pointerId, { x: event.offsetX, y: event.offsetY });
  if (other) zoom(distanceToOther(touches.get(event.pointerId)) / distanceToOther(previous), other.x, other.y);
  else pan(event.offsetX - previous.x, event.offsetY - previous.y);
}

function handlePointerMove(event) {
  if (touches.has(event.pointerId)) return handleTouchMove(event);
  if (drag === "move" && lastPosition) pan(event.offsetX - lastPosition.x, event.offsetY - lastPosition.y);
  else if (drag === "split") moveDivider(event.offsetX / canvas.clientWidth);
  else drag?.points?.push(toImageCoordinates(event));
  lastPosition = { x: event.offsetX, y: event.offsetY };
  scene.cursor = isBrushTool() ? { ...lastPosition, width: getBrushWidth() } : null;
  requestRedraw();
}

canvas.addEventListener("pointerdown", (event) => {
  if (!connection.state) return;
  canvas.setPointerCapture(event.pointerId);
  // Fingers only move the painting and the divider, so that a palm beside a pen makes no mark.
  const isTouch = event.pointerType === "touch";
  const isOnDivider = scene.versus && Math.abs(event.offsetX - view.split * canvas.clientWidth) < DIVIDER_GRIP_WIDTH;
  if (isTouch && (!isOnDivider || touches.size)) return touches.set(event.pointerId, { x: event.offsetX, y: event.offsetY });
  [drag, lastPosition] = [isTouch ? "split" : startDrag(event), null];
  handlePointerMove(event);
});
canvas.addEventListener("pointermove", handlePointerMove);
canvas.addEventListener("lostpointercapture", (event) => {
  if (touches.delete(event.pointerId)) return;
  const stroke = drag;
  drag = null;
  if (!stroke?.points) return;
  sendAction({ do: "stroke", ...stroke }).then((wasAccepted) => {
    stroke.sent = true;
    if (!wasAccepted) removeStroke(stroke);
    requestRedraw();
  });
});
canvas.addEventListener("pointerleave", () => {
  scene.cursor = null;
  requestRedraw();
});
canvas.addEventListener("contextmenu", (event) => event.preventDefault());
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  if (!connection.state) return;
  // A pinch on a trackpad comes with Ctrl held.
  if (event.ctrlKey || event.metaKey) zoom(Math.exp(-Math.max(-25, Math.min(25, event.deltaY)) / 100), event.offsetX, event.offsetY);
  else pan(-event.deltaX, -event.deltaY);
}, { passive: false });
