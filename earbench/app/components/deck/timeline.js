// The Plotly figure of a deck, with the spectrograms laid on its axes, a playhead and a loop region.

// The page's head asks for the script, so that the browser compiles it while Gradio lays out the page.
const plotlyLoaded = window.Plotly ?? new Promise((resolve, reject) => {
  Object.assign(document.getElementById("plotly-script"), { onload: () => resolve(window.Plotly), onerror: reject });
});

const CONFIG = { displayModeBar: false, showTips: false, doubleClick: false, showAxisDragHandles: false };
const CLICK_SLACK = 5; // pixels that a pointer may move and still be a click

// `on` holds the callbacks seek(seconds, pixelsFromTop), loop({ start, stop }) and zoom(isByUser).
export class Timeline {
  #plot;
  #ruler;
  #playhead;
  #region;
  #on;
  #figure = null;
  #seconds = 0;
  #pictures = []; // for each lane, null or its `seconds` and a function from a query to its picture's `url`
  #zoom = null; // [start, stop] in seconds
  #position = 0;
  #loop = null;
  #listening = false;

  constructor(root, on) {
    [this.#plot, this.#ruler, this.#playhead, this.#region] = [".plot", ".ruler", ".playhead", ".region"].map((part) =>
      root.querySelector(part),
    );
    this.#on = on;
    this.#followDrags(this.#plot, (from, to, event, isClick) => {
      if (isClick) on.seek(to, event.clientY - this.#plot.getBoundingClientRect().top);
    });
    this.#followDrags(
      this.#ruler,
      (from, to, event, isClick) => (isClick ? on.seek(to, null) : on.loop(ordered(from, to))),
      (from, to) => this.showLoop(ordered(from, to)),
    );
    new ResizeObserver(() => this.#figure && this.#plot.clientWidth && this.#draw()).observe(this.#ruler);
  }

  get zoom() {
    return this.#zoom;
  }

  show(figure, seconds, pictures, keepZoom) {
    this.#figure = figure;
    figure.layout.datarevision = JSON.stringify(figure.data); // while it stays, Plotly does not work the traces out again
    this.#seconds = seconds;
    if (!keepZoom) this.#zoom = null;
    return this.showPictures(pictures);
  }

  showPictures(pictures) {
    this.#pictures = pictures;
    return this.#draw();
  }

  setZoom(range, isByUser = true) {
    const whole = !range || range[1] - range[0] >= this.#seconds;
    this.#zoom = whole ? null : [Math.max(0, range[0]), Math.min(Math.max(range[1], range[0] + 0.02), this.#seconds)];
    this.#on.zoom(isByUser);
    return this.#figure && this.#draw();
  }

  // The playhead is a plain element, since moving a Plotly shape takes longer than a frame.
  showPosition(seconds) {
    this.#position = seconds;
    const share = this.#share(seconds);
    this.#playhead.hidden = share < 0 || share > 1;
    this.#playhead.style.left = `${100 * share}%`;
  }

  showLoop(loop) {
    this.#loop = loop;
    this.#region.hidden = !loop;
    if (!loop) return;
    const [left, right] = [loop.start, loop.stop].map((seconds) => Math.max(0, Math.min(1, this.#share(seconds))));
    Object.assign(this.#region.style, { left: `${100 * left}%`, width: `${100 * (right - left)}%` });
  }

  get #range() {
    return this.#zoom ?? [0, this.#seconds];
  }

  #share(seconds) {
    const [start, stop] = this.#range;
    return (seconds - start) / (stop - start);
  }

  #secondsAt(event) {
    const { left, width } = this.#ruler.getBoundingClientRect();
    const [start, stop] = this.#range;
    return start + Math.max(0, Math.min(1, (event.clientX - left) / width)) * (stop - start);
  }

  // Plotly covers the page while the button is down, so the rest of a drag is heard on the document.
  #followDrags(element, finish, move = () => {}) {
    element.addEventListener("pointerdown", (down) => {
      if (down.button !== 0) return;
      const from = this.#secondsAt(down);
      const isClick = (event) => Math.abs(event.clientX - down.clientX) < CLICK_SLACK;
      const drag = new AbortController();
      const listen = (type, listener) => document.addEventListener(type, listener, { signal: drag.signal });
      listen("pointermove", (event) => isClick(event) || move(from, this.#secondsAt(event)));
      listen("pointercancel", () => drag.abort());
      listen("pointerup", (event) => {
        drag.abort();
        finish(from, this.#secondsAt(event), event, isClick(event));
      });
    });
  }

  // The whole clip's picture stays underneath while a sharper one of the zoomed stretch loads.
  #images() {
    return (this.#zoom ? [null, this.#zoom] : [null]).flatMap((zoom) =>
      this.#pictures.flatMap((picture, lane) => {
        if (!picture) return [];
        const [start, stop] = zoom ? [zoom[0], Math.min(zoom[1], picture.seconds)] : [0, picture.seconds];
        const place = { xref: "x", x: start, sizex: stop - start, yref: `y${lane ? lane + 1 : ""} domain`, y: 1, sizey: 1 };
        return start < stop ? [{ source: picture.url(zoom ? { start, stop } : {}), sizing: "stretch", layer: "below", ...place }] : [];
      }),
    );
  }

  async #draw() {
    for (const { source } of this.#images()) new Image().src = source; // the server draws them while Plotly works
    const Plotly = await plotlyLoaded;
    const { data, layout } = structuredClone(this.#figure); // Plotly writes into what it is given
    layout.xaxis.range = [...this.#range];
    await Plotly.react(this.#plot, data, { ...layout, width: this.#plot.clientWidth, images: this.#images() }, CONFIG);
    if (!this.#listening) {
      this.#listening = true;
      this.#plot.on("plotly_relayout", (change) => {
        if ("xaxis.range[0]" in change) this.setZoom([change["xaxis.range[0]"], change["xaxis.range[1]"]]);
      });
      this.#plot.on("plotly_doubleclick", () => this.setZoom(null));
    }
    this.showPosition(this.#position);
    this.showLoop(this.#loop);
  }
}

const ordered = (one, other) => ({ start: Math.min(one, other), stop: Math.max(one, other) });
