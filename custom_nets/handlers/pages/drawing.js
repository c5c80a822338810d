// Draws one view: a sequence in a plane, with whatever the state lays over it.
const FILL_OPACITY = 0.4, DOT_SPACING = 5, DOT_SIZE = 1.7, DOTS_FROM = 25, CROSSHAIR_GAP = 12;

// Where a view's slice lies on its canvas, in CSS pixels: its corner, and the size of a voxel.
function placeSlice({ canvas, plane }, { zoom, centre }) {
  const axes = [plane.across, plane.down], room = [canvas.clientWidth, canvas.clientHeight];
  const fit = 0.96 * Math.min(...axes.map((axis, side) => room[side] / (study.size[axis] * study.spacing[axis])));
  const scale = axes.map((axis) => zoom * fit * study.spacing[axis]);
  const corner = axes.map((axis, side) => {
    const spare = room[side] - study.size[axis] * scale[side];
    const centred = room[side] / 2 - (study.size[axis] - 0.5 - centre[axis]) * scale[side];
    return spare > 0 ? spare / 2 : clamp(centred, spare, 0);
  });
  return {
    axes, room, scale, corner,
    toPixel: (voxel) => axes.map((axis, side) => corner[side] + (study.size[axis] - 0.5 - voxel[axis]) * scale[side]),
    toIndex: (pixel, side) => study.size[axes[side]] - 0.5 - (pixel - corner[side]) / scale[side],
  };
}

function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

function drawView(view, state, volumes) {
  const { canvas, plane, sequence } = view, placed = placeSlice(view, state), { colours } = study;
  [canvas.width, canvas.height] = placed.room.map((length) => Math.round(length * devicePixelRatio));
  const context = canvas.getContext("2d"), marks = cut(volumes.marks, plane, state.at);
  context.scale(devicePixelRatio, devicePixelRatio);
  context.fillRect(0, 0, ...placed.room);
  drawGreys(context, placed, cut(volumes.images[sequence], plane, state.at), state.contrast[sequence]);
  if (state.uncertainty) drawUncertainty(context, placed, marks);
  if (state.edges) {
    const { convex, isSteep } = (volumes.edges[view.planeName] ??=
      findEdges(cut(volumes.images[study.reference], plane, state.at), marks));
    drawBorders(context, placed, convex, colours.edges, (one, other, x, y) => isSteep(x, y));
  }
  if (state.brain) drawBorders(context, placed, marks.map((row) => row.map(brainOf)), colours.brain);
  const depths = marks.map((row) => row.map(depthOf));
  colours.tissues.forEach((colour, index) => {
    const depth = index + 1;
    if (state.labels === "fill") drawFill(context, placed, depths, colour, depth);
    if (state.labels === "outline") drawBorders(context, placed, depths, colour, (a, b) => Math.max(a, b) === depth);
  });
  if (state.crosshair) drawCrosshair(context, placed, state.at);
  drawSides(context, placed, plane.sides);
}

function drawGreys(context, { corner, scale }, slice, { window, level }) {
  const width = slice[0].length, height = slice.length, pixels = new ImageData(width, height), { data } = pixels;
  slice.forEach((row, y) => row.forEach((grey, x) => {
    const at = 4 * (y * width + x);
    data[at] = data[at + 1] = data[at + 2] = 255 * ((grey - level) / window + 0.5);
    data[at + 3] = 255;
  }));
  const picture = new OffscreenCanvas(width, height);
  picture.getContext("2d").putImageData(pixels, 0, 0);
  context.drawImage(picture, ...corner, width * scale[0], height * scale[1]);
}

// Dots cover a ninth of the picture at any zoom, so the anatomy shows between them.
function drawUncertainty(context, { room, corner, scale }, marks) {
  context.fillStyle = study.colours.uncertainty;
  for (let top = 0; top < room[1]; top += DOT_SPACING) {
    const row = marks[Math.floor((top + 1 - corner[1]) / scale[1])];
    for (let left = 0; row && left < room[0]; left += DOT_SPACING) {
      const uncertainty = uncertaintyOf(row[Math.floor((left + 1 - corner[0]) / scale[0])]);
      if (uncertainty < DOTS_FROM) continue;
      context.globalAlpha = uncertainty / 100;
      context.fillRect(left, top, DOT_SIZE, DOT_SIZE);
    }
  }
  context.globalAlpha = 1;
}

function tracePath(context, { corner, scale }, trace) {
  context.save();
  context.transform(scale[0], 0, 0, scale[1], ...corner);
  context.beginPath();
  trace();
  context.restore();
}

// Lines along the voxels' own sides, where two neighbours differ: no smoothing flatters the mask.
function drawBorders(context, placed, slice, colour, counts = () => true) {
  tracePath(context, placed, () => {
    for (let y = 0; y <= slice.length; y++) {
      for (let x = 0; x <= slice[0].length; x++) {
        const own = slice[y]?.[x] ?? 0, left = slice[y]?.[x - 1] ?? 0, above = slice[y - 1]?.[x] ?? 0;
        if (own !== left && counts(own, left, x, y)) context.moveTo(x, y), context.lineTo(x, y + 1);
        if (own !== above && counts(own, above, x, y)) context.moveTo(x, y), context.lineTo(x + 1, y);
      }
    }
  });
  // The shadow keeps a pale line visible on bright tumour.
  Object.assign(context, { strokeStyle: "#00000048", lineWidth: 2.6, lineCap: "square" }).stroke();
  Object.assign(context, { strokeStyle: colour, lineWidth: 1.2 }).stroke();
}

function drawFill(context, placed, slice, colour, value) {
  tracePath(context, placed, () =>
    slice.forEach((row, y) => row.forEach((own, x) => own === value && context.rect(x, y, 1, 1))));
  Object.assign(context, { fillStyle: colour, globalAlpha: FILL_OPACITY }).fill();
  context.globalAlpha = 1;
}

function drawCrosshair(context, { room, toPixel }, at) {
  const [x, y] = toPixel(at);
  context.fillStyle = "#ffffff70";
  context.fillRect(0, y - 0.5, x - CROSSHAIR_GAP, 1);
  context.fillRect(x + CROSSHAIR_GAP, y - 0.5, room[0] - x, 1);
  context.fillRect(x - 0.5, 0, 1, y - CROSSHAIR_GAP);
  context.fillRect(x - 0.5, y + CROSSHAIR_GAP, 1, room[1] - y);
}

// On the canvas itself, so that a printed or copied picture keeps its sides.
function drawSides(context, { room }, sides) {
  Object.assign(context, { font: "bold 15px sans-serif", textAlign: "center", fillStyle: "#fff", strokeStyle: "#000", lineWidth: 3 });
  [10, room[0] - 10].forEach((x, side) => {
    context.strokeText(sides[side], x, room[1] / 2);
    context.fillText(sides[side], x, room[1] / 2);
  });
}
