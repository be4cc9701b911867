// Clicking matching points on the scan and its guide.
import { queryAll, queryOne } from "./dom.js";
import { sendAction, API, connection } from "./sync.js";
import { fetchBitmap } from "./tiles.js";

const CANVAS_SIZE = 2048;
const canvases = queryAll("#matching canvas");
let [images, sizes, points] = [[], [], []]; // the points alternate between the two, each in its own pixels

async function loadScan() {
  const { size, tile, levels } = connection.state;
  const level = Math.min(levels - 1, Math.max(0, Math.ceil(Math.log2(Math.max(...size) / CANVAS_SIZE))));
  const scanCanvas = new OffscreenCanvas(...size.map((side) => Math.ceil(side / 2 ** level)));
  for (let row = 0; row * tile < scanCanvas.height; row++) {
    for (let column = 0; column * tile < scanCanvas.width; column++) {
      scanCanvas.getContext("2d").drawImage(await fetchBitmap(`${API}/tiles/result/${level}/${row}/${column}`), column * tile, row * tile);
    }
  }
  return scanCanvas;
}

function drawPoints() {
  canvases.forEach((canvas, side) => {
    const [context, [width, height]] = [canvas.getContext("2d"), sizes[side]];
    const scale = CANVAS_SIZE / Math.max(width, height);
    [canvas.width, canvas.height] = [width * scale, height * scale];
    context.drawImage(images[side], 0, 0, canvas.width, canvas.height);
    [context.font, context.fillStyle, context.lineWidth] = ["bold 56px system-ui", "yellow", 8];
    points.filter((_, index) => index % 2 === side).forEach(([x, y], number) => {
      for (const operation of ["stroke", "fill"]) {
        context[`${operation}Rect`](x * scale - 7, y * scale - 7, 14, 14);
        context[`${operation}Text`](number + 1, x * scale + 14, y * scale - 14);
      }
    });
  });
  queryOne("#align").disabled = points.length % 2 || (points.length && points.length < 8);
}

const getPointPairs = () => points.flatMap((point, index) => (index % 2 ? [[...points[index - 1], ...point]] : []));

async function openMatching() {
  const [size, guide] = [connection.state.size, connection.state.unaligned_guide ?? connection.state.guide];
  [sizes, points] = [[size, guide.size], (guide.points ?? []).flatMap((pair) => [pair.slice(0, 2), pair.slice(2)])];
  images = await Promise.all([loadScan(), fetchBitmap(`${API}/guide/overview`)]);
  drawPoints();
  queryOne("#matching").showModal();
}

queryAll(".match").forEach((button) => (button.onclick = openMatching));
canvases.forEach((canvas, side) => {
  canvas.onclick = ({ offsetX, offsetY }) => {
    const point = [offsetX / canvas.clientWidth, offsetY / canvas.clientHeight].map((fraction, axis) => fraction * sizes[side][axis] - 0.5);
    if (points.length % 2 === side) points.push(point);
    else if (points.length) points[points.length - 1] = point; // a second click on one side corrects the first
    drawPoints();
  };
});
queryOne("#unpoint").onclick = () => {
  points.pop();
  drawPoints();
};
queryOne("#clear-points").onclick = () => {
  points = [];
  drawPoints();
};
queryOne("#close").onclick = () => queryOne("#matching").close();
queryOne("#align").onclick = () => {
  sendAction({ do: "align", pairs: getPointPairs() });
  queryOne("#matching").close();
};
