// The study's voxels, as packing.py wrote them. A slice is an array of rows, as on the screen.
const depthOf = (mark) => mark >> 6;
const brainOf = (mark) => (mark >> 5) & 1;
const uncertaintyOf = (mark) => (mark & 31) * study.uncertaintyStep;
const offsetOf = (voxel) => voxel.reduce((sum, index, axis) => sum + index * study.strides[axis], 0);

async function unpackMarks() {
  const text = atob(study.marks), bytes = new Uint8Array(text.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function unpackImage(urls) {
  const voxels = new Uint8Array(study.size.reduce((product, size) => product * size));
  let filled = 0;
  for (const src of urls) {
    const image = Object.assign(new Image(), { src });
    await image.decode();
    const { width, height } = image;
    const context = new OffscreenCanvas(width, height + 1).getContext("2d", { willReadFrequently: true });
    context.drawImage(image, 0, 0);
    // Privacy settings can make a canvas give back noise. An extra row of known grey tells.
    context.fillStyle = "rgb(100, 100, 100)";
    context.fillRect(0, height, width, 1);
    const { data } = context.getImageData(0, 0, width, height + 1), end = 4 * width * height;
    if (data.subarray(end).some((value, at) => at % 4 < 3 && Math.abs(value - 100) > 4)) {
      throw new Error("this browser's privacy settings forbid reading a canvas");
    }
    for (let at = 0; at < end; at += 4) voxels[filled++] = data[at];
  }
  return voxels;
}

function cut(volume, { normal, across, down }, through) {
  const { size, strides } = study;
  return Array.from({ length: size[down] }, (_, y) => {
    const row = new Uint8Array(size[across]);
    let at = through[normal] * strides[normal] + (size[down] - 1 - y) * strides[down];
    for (let x = row.length - 1; x >= 0; x--, at += strides[across]) row[x] = volume[at];
    return row;
  });
}

// Each pixel as a function of itself and its four neighbours.
function filter(slice, combine) {
  return slice.map((row, y) => {
    const above = slice[y - 1] ?? row, below = slice[y + 1] ?? row, result = new Float32Array(row.length);
    row.forEach((own, x) => (result[x] = combine(own, row[x - 1] ?? own, row[x + 1] ?? own, above[x], below[x])));
    return result;
  });
}

// Marr and Hildreth's edges run between the convex and the concave pixels. Only the steepest in the brain count.
function findEdges(slice, marks) {
  let inner = marks.map((row) => row.map(brainOf));
  for (let pass = 0; pass < 6; pass++) slice = filter(slice, (a, b, c, d, e) => (a + b + c + d + e) / 5);
  for (let pass = 0; pass < 5; pass++) inner = filter(inner, Math.min);
  const convex = filter(slice, (own, left, right, above, below) => left + right + above + below > 4 * own);
  const slopes = filter(slice, (_, left, right, above, below) => Math.hypot(right - left, below - above));
  const sorted = Float32Array.from(slopes.flatMap((row, y) => [...row.filter((_, x) => inner[y][x])])).sort();
  const steep = sorted[Math.floor(0.8 * sorted.length)];
  return { convex, isSteep: (x, y) => inner[y]?.[x] && slopes[y][x] > steep };
}
