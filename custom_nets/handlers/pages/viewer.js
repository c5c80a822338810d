// One state decides both the controls and the pictures, so that they cannot disagree. Every input only changes it.
const byId = (id) => document.getElementById(id);
const controls = byId("controls"), sequences = study.images.map(([name]) => name);
const volumes = { images: {}, marks: null, edges: {} };
const WHEEL_STEP = 40, ZOOM_STEP = 1.25;
// A saved state is of no use once the study has been segmented anew.
const fingerprint = `${study.size} ${sequences} ${study.marks.length}`;
let state, views = [], frame, saving;

function startState() {
  const contrast = Object.fromEntries(sequences.map((name) => [name, { window: 255, level: 128 }]));
  return {
    sequence: "all", plane: "axial", labels: "outline", uncertainty: true, edges: false, crosshair: true,
    zoom: 1, centre: opening.at, contrast, fingerprint, ...opening,
  };
}

function change(changes) {
  state = { ...state, ...changes };
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(show);
  // Browsers limit how often a page may write to its history.
  clearTimeout(saving);
  saving = setTimeout(save, 150);
}

const save = () => history.replaceState(state, "");
const shownSequences = () => (state.sequence === "all" ? sequences : [state.sequence]);
const leadingSequence = () => (state.sequence === "all" ? study.main : state.sequence);
const cycle = (values, value, step) => values.at((values.indexOf(value) + step) % values.length);
const limit = (name, value) => clamp(value, +controls[name].min, +controls[name].max);

function show() {
  arrangeViews();
  for (const [name, value] of Object.entries({ ...state, ...state.contrast[leadingSequence()] })) {
    if (controls.elements[name]) controls.elements[name][typeof value === "boolean" ? "checked" : "value"] = value;
    byId(`${name}-key`)?.toggleAttribute("hidden", !value);
  }
  volumes.edges = {};
  for (const view of views) {
    const axis = view.plane.normal, index = (view.slider.value = state.at[axis]);
    const position = `slice ${study.sliceNumbers[axis][index]} of ${study.sliceCounts[axis]}`;
    view.caption.textContent = `${view.sequence}, ${view.planeName}, ${position}`;
    view.slider.ariaValueText = position;
    drawView(view, state, volumes);
  }
  const mark = volumes.marks[offsetOf(state.at)];
  const tissue = depthOf(mark) ? byId("key").children[depthOf(mark) - 1].textContent.trim() : "outside the mask";
  byId("readout").textContent = `At the crosshair: ${tissue}, uncertainty ${uncertaintyOf(mark)}`;
}

// The chosen sequences in the chosen plane, then one of them in the other two planes.
function arrangeViews() {
  const shown = shownSequences(), others = Object.keys(study.planes).filter((name) => name !== state.plane);
  const wanted = [...shown.map((name) => [name, state.plane]), ...others.map((name) => [leadingSequence(), name])];
  if (`${wanted}` === `${views.map((view) => [view.sequence, view.planeName])}`) return;
  const spans = { 1: ["tall wide"], 2: ["tall", "tall"], 3: ["", "", "tall"] }[shown.length] ?? [];
  byId("views").replaceChildren();
  views = wanted.map(([sequence, planeName], index) => addView(sequence, planeName, spans[index] ?? ""));
}

function addView(sequence, planeName, className) {
  const add = (parent, tag, properties) => parent.appendChild(Object.assign(document.createElement(tag), properties));
  const plane = study.planes[planeName], figure = add(byId("views"), "figure", { className });
  const caption = add(figure, "figcaption"), canvas = add(figure, "canvas", { tabIndex: 0 });
  const slider = add(figure, "input", { type: "range", max: study.size[plane.normal] - 1, ariaLabel: `${planeName} slice` });
  const view = { sequence, planeName, plane, caption, canvas, slider, wheel: 0 };
  slider.oninput = () => stepSlice(plane, slider.value - state.at[plane.normal]);
  canvas.onpointerdown = canvas.onpointermove = canvas.onpointerup = (event) => followPointer(view, event);
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.addEventListener("wheel", (event) => followWheel(view, event), { passive: false });
  return view;
}

// The views that are zoomed follow the crosshair, except along the axes in ``fixed``.
function moveCrosshair(voxel, fixed = []) {
  const at = voxel.map((index, axis) => clamp(Math.round(index), 0, study.size[axis] - 1));
  change({ at, centre: at.map((index, axis) => (fixed.includes(axis) ? state.centre[axis] : index)) });
}

function stepSlice({ normal, across, down }, steps) {
  moveCrosshair(state.at.with(normal, state.at[normal] + steps), [across, down]);
}

function zoomTo(zoom) {
  change({ zoom: limit("zoom", zoom), centre: state.at });
}

function setContrast(names, changes) {
  const changed = names.map((name) => [name, { ...state.contrast[name], ...changes }]);
  change({ contrast: { ...state.contrast, ...Object.fromEntries(changed) } });
}

function followPointer(view, event) {
  const pixel = [event.offsetX, event.offsetY];
  if (event.type === "pointerdown") view.canvas.setPointerCapture(event.pointerId), (view.last = pixel);
  // A finger that comes down may be about to scroll the page, so it counts once it lifts.
  if (event.pointerType === "touch" ? event.type !== "pointerup" : !event.buttons) return;
  if (!view.canvas.hasPointerCapture(event.pointerId)) return;
  const { axes, room, toIndex } = placeSlice(view, state), moved = pixel.map((at, side) => at - view.last[side]);
  const under = (point, voxel) => axes.reduce((all, axis, side) => all.with(axis, toIndex(point[side], side)), voxel);
  view.last = pixel;
  if (event.buttons & 2) {
    const { window, level } = state.contrast[view.sequence];
    setContrast([view.sequence], { window: limit("window", window + moved[0]), level: limit("level", level + moved[1]) });
  } else if (event.shiftKey || event.buttons & 4) {
    change({ centre: under(room.map((length, side) => length / 2 - moved[side]), state.centre) });
  } else {
    moveCrosshair(under(pixel, state.at), axes);
  }
}

// A notch of a wheel is one step. A touchpad's small movements add up to one.
function followWheel(view, event) {
  event.preventDefault();
  view.wheel += event.deltaY * (event.deltaMode ? WHEEL_STEP : 1);
  if (Math.abs(view.wheel) < WHEEL_STEP) return;
  const step = -Math.sign(view.wheel);
  view.wheel = 0;
  if (event.ctrlKey) zoomTo(state.zoom * ZOOM_STEP ** step);
  else stepSlice(view.plane, step);
}

function followKey(event) {
  const { plane } = views.find((view) => view.canvas === event.target) ?? views[0];
  const stepSequence = (step) => change({ sequence: cycle(["all", ...sequences], state.sequence, step) });
  const letters = {
    "+": () => zoomTo(state.zoom * ZOOM_STEP),
    "=": () => zoomTo(state.zoom * ZOOM_STEP),
    "-": () => zoomTo(state.zoom / ZOOM_STEP),
    l: () => change({ labels: cycle(["outline", "fill", "off"], state.labels, 1) }),
    u: () => change({ uncertainty: !state.uncertainty }),
  };
  const arrows = {
    arrowup: () => stepSlice(plane, 1),
    arrowdown: () => stepSlice(plane, -1),
    pageup: () => stepSlice(plane, 5),
    pagedown: () => stepSlice(plane, -5),
    arrowright: () => stepSequence(1),
    arrowleft: () => stepSequence(-1),
  };
  // A control that the keyboard has reached keeps its own arrow keys.
  const action = { ...letters, ...(event.target.matches("input") ? {} : arrows) }[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.altKey || event.metaKey) return;
  event.preventDefault();
  action();
}

function followControl({ target: { name, type, value, checked } }) {
  if (name === "zoom") zoomTo(+value);
  else if (type === "range") setContrast(shownSequences(), { [name]: +value });
  else change({ [name]: type === "checkbox" ? checked : value });
}

function followClick({ target, detail }) {
  const place = JSON.parse(target.closest(".place")?.dataset.place ?? null);
  if (place) {
    change({ crosshair: true, centre: place.at ?? state.centre, ...place });
    byId("viewer").scrollIntoView({ block: "nearest" });
  }
  if (target.closest("a")) save();
  // After a click with the mouse, the arrow keys should go on moving through the slices.
  if (detail && target.closest("#controls")) setTimeout(() => document.activeElement.blur());
}

async function start() {
  volumes.marks = await unpackMarks();
  for (const [name, urls] of study.images) volumes.images[name] = await unpackImage(urls);
  state = history.state?.fingerprint === fingerprint ? history.state : startState();
  for (const id of ["controls", "views", "help", "stills"]) byId(id).toggleAttribute("hidden");
  for (const element of [document.body, byId("viewer")]) element.classList.add("live");
  show();
  controls.oninput = followControl;
  byId("restart").onclick = () => change(startState());
  addEventListener("keydown", followKey);
  addEventListener("click", followClick);
  addEventListener("pageshow", show);
  new ResizeObserver(() => change({})).observe(byId("views"));
}

start().catch((error) => {
  byId("stills").append(`The viewer could not start: ${error.message}.`);
});
