// Draws the part of the painting that is in view.
import { queryOne } from "./dom.js";
import { API, connection } from "./sync.js";
import { fetchBitmap, getCachedTile, requestTile } from "./tiles.js";

export const canvas = queryOne("main canvas");
const context = canvas.getContext("2d");
/** The painting's corner on screen, and the screen's pixels to its one. */
export const view = { x: 0, y: 0, scale: 1, fitted: true, split: 0.5 };
/** `strokes` are drawn here until the tiles show them. */
export const scene = { image: null, versus: null, layers: [], sensitivity: 0.5, guide: 0, fading: null, closeUps: [], strokes: [], cursor: null };
export const CLOSE_UP_SIZE = 320; // pixels of the painting, as in the report
const MAX_FADED_TILES = 16;
let isRedrawPending = false;

export const toImageCoordinates = ({ offsetX, offsetY }) => [(offsetX - view.x) / view.scale, (offsetY - view.y) / view.scale];

/** Resolves to the scan's own red, green and blue at an x and y, whatever is drawn over it. Outside it, to null. */
export async function readPaintColour(point) {
  const { size, tile } = connection.state;
  if (!point.every((value, axis) => value >= 0 && value < size[axis])) return null;
  const [column, row] = point.map((value) => Math.floor(value / tile));
  const sample = new OffscreenCanvas(1, 1).getContext("2d");
  sample.drawImage(await fetchBitmap(`${API}/tiles/result/0/${row}/${column}`), ...point.map((value) => -Math.floor(value % tile)));
  return [...sample.getImageData(0, 0, 1, 1).data.slice(0, 3)];
}

export function moveDivider(fraction) {
  view.split = Math.min(1, Math.max(0, fraction));
  requestRedraw();
}

export function requestRedraw() {
  if (!isRedrawPending) requestAnimationFrame(drawScene);
  isRedrawPending = true;
}

export function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const scale = Math.min(Math.max(view.scale * factor, 100 / Math.max(...connection.state.size, 100)), 32);
  const change = scale / view.scale;
  Object.assign(view, { x: x - (x - view.x) * change, y: y - (y - view.y) * change, scale, fitted: false });
  requestRedraw();
}

export function pan(x, y) {
  Object.assign(view, { x: view.x + x, y: view.y + y, fitted: false });
  requestRedraw();
}

function fitToCanvas() {
  const [[width, height], { clientWidth, clientHeight }] = [connection.state.size, canvas];
  const scale = Math.min((clientWidth - 16) / width, (clientHeight - 16) / height, 8);
  Object.assign(view, { x: (clientWidth - width * scale) / 2, y: (clientHeight - height * scale) / 2, scale });
}

function* iterateVisibleTiles(level) {
  const { size, tile: side } = connection.state;
  const getTileRange = (start, visibleLength, length) => [
    Math.max(0, Math.floor(-start / view.scale / (side << level))),
    Math.min(length, (visibleLength - start) / view.scale) / (side << level),
  ];
  const [[left, right], [top, bottom]] = [getTileRange(view.x, canvas.clientWidth, size[0]), getTileRange(view.y, canvas.clientHeight, size[1])];
  for (let row = top; row < bottom; row++) for (let column = left; column < right; column++) yield [level, row, column];
}

function drawTile(bitmap, [level, row, column]) {
  // On whole pixels of the screen, or hairlines would show between tiles.
  const snapToPixel = (start, offset) => Math.round((start + (offset << level) * view.scale) * devicePixelRatio) / devicePixelRatio;
  const [left, top] = [column * connection.state.tile, row * connection.state.tile];
  const [x, y] = [snapToPixel(view.x, left), snapToPixel(view.y, top)];
  context.drawImage(bitmap, x, y, snapToPixel(view.x, left + bitmap.width) - x, snapToPixel(view.y, top + bitmap.height) - y);
}

const getFinestLevel = () => Math.max(0, Math.min(connection.state.levels - 1, Math.floor(-Math.log2(view.scale * devicePixelRatio))));

/** Coarser tiles are drawn in place of those still loading. Returns whether all have loaded. */
function drawImage({ kind, number }) {
  let isComplete = true;
  for (let level = connection.state.levels - 1; level >= getFinestLevel(); level--) {
    for (const tileIndex of iterateVisibleTiles(level)) {
      const url = `${API}/tiles/${kind}/${tileIndex.join("/")}?number=${number}`;
      const isRequired = level === getFinestLevel() || level === connection.state.levels - 1;
      const bitmap = isRequired ? requestTile(url, 1, url, requestRedraw).bitmap : getCachedTile(url);
      if (bitmap) drawTile(bitmap, tileIndex);
      else if (isRequired) isComplete = false;
    }
  }
  return isComplete;
}

function drawOverlay() {
  const query = `layers=${scene.layers}&sensitivity=${scene.sensitivity}`;
  let isComplete = true;
  for (const tileIndex of scene.layers.length ? iterateVisibleTiles(getFinestLevel()) : []) {
    const url = `${API}/overlay/${tileIndex.join("/")}?${query}`;
    const { bitmap, current } = requestTile(`${scene.layers} ${tileIndex}`, connection.state.drawn + query, url, requestRedraw);
    if (bitmap) drawTile(bitmap, tileIndex);
    isComplete &&= current;
  }
  if (isComplete) scene.strokes = scene.strokes.filter((stroke) => !stroke.sent);
  return isComplete;
}

export const canPreviewFading = () => [...iterateVisibleTiles(0)].length <= MAX_FADED_TILES;

/** The tiles are the renderer's own output. Returns whether all have loaded. */
function drawFading() {
  let isComplete = true;
  for (const tileIndex of iterateVisibleTiles(0)) {
    const key = `${API}/tiles/faded/${tileIndex.join("/")}?number=${scene.image.number}`;
    const { bitmap, current } = requestTile(key, `${connection.state.drawn} ${scene.fading}`, `${key}&amount=${scene.fading}`, requestRedraw);
    if (bitmap) drawTile(bitmap, tileIndex);
    isComplete &&= current;
  }
  return isComplete;
}

function drawCloseUps() {
  const sides = connection.state.size.map((side) => Math.min(side, CLOSE_UP_SIZE));
  for (const centre of scene.closeUps) {
    const [left, top] = centre.map((value, axis) => Math.min(Math.max(value - sides[axis] / 2, 0), connection.state.size[axis] - sides[axis]));
    for ([context.strokeStyle, context.lineWidth] of [["black", 4], ["white", 2]]) {
      context.strokeRect(view.x + left * view.scale, view.y + top * view.scale, ...sides.map((side) => side * view.scale));
    }
  }
}

function drawGuide() {
  const { aligned } = connection.state.guide;
  const { bitmap } = requestTile(aligned, 1, `${API}/guide/aligned`, requestRedraw);
  context.globalAlpha = scene.guide;
  if (bitmap) context.drawImage(bitmap, view.x, view.y, ...connection.state.size.map((side) => side * view.scale));
  context.globalAlpha = 1;
}

function drawComparison() {
  const x = view.split * canvas.clientWidth;
  context.save();
  context.beginPath();
  context.rect(0, 0, x, canvas.clientHeight);
  context.clip();
  const isComplete = drawImage(scene.versus);
  context.restore();
  context.font = "14px system-ui";
  for (const [text, side] of [[`◂ ${scene.versus.name}`, -1], [`${scene.image.name} ▸`, 0]]) {
    const width = context.measureText(text).width + 20;
    context.fillStyle = "#000c";
    context.fillRect(x + side * width, 14, width, 26);
    context.fillStyle = "white";
    context.fillText(text, x + side * width + 10, 32);
  }
  context.fillRect(x - 1, 0, 2, canvas.clientHeight);
  return isComplete;
}

function drawPendingStrokes() {
  context.lineCap = context.lineJoin = "round";
  for (const { ink, points, width } of scene.strokes) {
    [context.strokeStyle, context.lineWidth] = [ink, width * view.scale];
    context.beginPath();
    for (const [x, y] of [points[0], ...points]) context.lineTo(view.x + x * view.scale, view.y + y * view.scale);
    context.stroke();
  }
  if (!scene.cursor) return;
  context.beginPath();
  context.arc(scene.cursor.x, scene.cursor.y, scene.cursor.width / 2, 0, 2 * Math.PI);
  for ([context.strokeStyle, context.lineWidth] of [["black", 3], ["white", 1]]) context.stroke();
}

function drawScene() {
  isRedrawPending = false;
  if (!scene.image) return;
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
  if (view.fitted) fitToCanvas();
  context.scale(devicePixelRatio, devicePixelRatio);
  context.imageSmoothingEnabled = view.scale < 3;
  const parts = [drawImage(scene.image), !scene.versus || drawComparison(), scene.fading === null || !canPreviewFading() || drawFading()];
  if (scene.guide && connection.state.guide?.aligned) drawGuide();
  canvas.ariaBusy = [...parts, drawOverlay()].includes(false);
  drawCloseUps();
  drawPendingStrokes();
}

new ResizeObserver(requestRedraw).observe(canvas);
