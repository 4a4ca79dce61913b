// The deck's controls: transport, lane heads and keys. Its value is made by deck.py.

import { Player } from "../player/player.js";
import { Timeline } from "./timeline.js";

const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const signed = (number, digits = 0) => (number < 0 ? "−" : "+") + Math.abs(number).toFixed(digits);
const clock = (seconds) => `${Math.floor(seconds / 60)}:${(Math.floor((seconds % 60) * 10) / 10).toFixed(1).padStart(4, "0")}`;

// Whether a key is a shortcut, and not something typed or meant for the browser.
export const isForPage = ({ target, ctrlKey, metaKey, altKey }) =>
  !(ctrlKey || metaKey || altKey || target.matches("textarea, select, input:not([type=radio], [type=checkbox], [type=range], [readonly])"));

export class Deck {
  #root;
  #timeline;
  #value = null;
  #selected = null; // a lane's label
  #view = "takes";
  #matched = false;
  #frame = 0;
  #shown = null; // what the transport's buttons last showed
  #requests = 0;
  #startAt = null; // seconds, for a take that does not go on from where the last one was
  #wantsToPlay = false; // once the audio has loaded
  #nextPlayer = null; // at the rate that the value needs; it replaces `player` once it has loaded the audio
  player = null;

  constructor(root) {
    this.#root = root;
    root.deck = this;
    this.#timeline = new Timeline(root, {
      seek: (seconds, top) => this.#seek(seconds, top),
      loop: (region) => this.player.setLoop(region),
      zoom: (isByUser) => {
        this.#part(".unzoom").hidden = !this.#timeline.zoom;
        root.dispatchEvent(new CustomEvent("deck-zoom", { bubbles: true, detail: this.#timeline.zoom }));
        if (isByUser) dispatchEvent(new Event("deck-zoomed"));
      },
    });
    this.#part(".play").onclick = () => this.#playOrPause();
    this.#part(".loop").onclick = () => this.#toggleLoop();
    this.#part(".match").onclick = () => this.#toggleMatch();
    this.#part(".unzoom").onclick = () => this.#timeline.setZoom(null);
    this.#part(".against select").onchange = () => this.#timeline.showPictures(this.#pictures());
    for (const button of root.querySelectorAll("[data-view]")) button.onclick = () => this.#setView(button.dataset.view);
    document.addEventListener("keydown", (event) => this.#onKey(event));
  }

  async show(value) {
    if (!value) return;
    value = JSON.parse(JSON.stringify(value)); // Gradio hands over a proxy, which cannot be cloned
    const sameClip = value.input === this.#value?.input;
    this.#root.dataset.ready = "false";
    this.#showMessage(value.message, value.isError);
    if (!sameClip) {
      this.#wantsToPlay = false;
      this.player?.pause();
      this.player?.setLoop(null);
      this.player?.seek(0);
    }
    this.#value = value.message ? null : value;
    if (!this.#value) return;
    if (this.#nextPlayer?.sampleRate !== value.sampleRate) {
      if (this.#nextPlayer !== this.player) this.#nextPlayer.close();
      this.#nextPlayer = new Player(new AudioContext({ sampleRate: value.sampleRate }));
      this.#nextPlayer.addEventListener("change", () => this.#showTransport());
      this.player ??= this.#nextPlayer;
    }

    if (!this.#heard.some((lane) => lane.label === this.#selected)) this.#selected = this.#heard[0].label;
    const subtractive = this.#heard.some((lane) => lane.track.subtractive);
    this.#part('[data-view="removed"]').hidden = !subtractive;
    if (!subtractive && this.#view === "removed") this.#view = "takes";
    this.#part('[data-view="difference"]').hidden = !value.isAligned;
    if (!value.isAligned) this.#view = "takes";
    const menu = this.#part(".against select");
    const against = menu.value;
    menu.replaceChildren(...this.#heard.map(({ label }) => new Option(label, label, false, label === against)));
    this.#part(".last-key").textContent = Math.min(this.#heard.length, 9);
    this.#part(".unzoom").hidden = !(sameClip && this.#timeline.zoom);
    this.#showNotes(value.problems, value.notes);
    this.#showView();
    // Sound comes first, since drawing large plots holds up the page.
    if (this.#heard.some((lane) => lane.label === value.play)) await this.#listenTo(value.play);
    if (this.#value !== value) return;
    await Promise.all([this.#sound(), this.#timeline.show(value.figure, value.seconds, this.#pictures(), sameClip)]);
    if (this.#value !== value) return;
    dispatchEvent(new CustomEvent("deck-shown", { detail: this }));
    this.#root.dataset.ready = "true";
  }

  // [start, stop] in seconds, or null for the whole clip.
  get zoom() {
    return this.#value && this.#timeline.zoom;
  }

  set zoom(range) {
    if (!this.#value) return;
    const wanted = range?.[0] < Math.min(range?.[1], this.#value.seconds) ? range : null;
    if (String(wanted) !== String(this.zoom)) this.#timeline.setZoom(wanted, false);
  }

  // [start, stop] in seconds of the loop, or else of the zoom; null if there is neither.
  get stretch() {
    const loop = this.player?.loop;
    return loop ? [loop.start, loop.stop] : this.#timeline.zoom;
  }

  #part(selector) {
    return this.#root.querySelector(selector);
  }

  get #heard() {
    return this.#value.lanes.filter((lane) => lane.track);
  }

  #isRemoved(track) {
    return this.#view === "removed" && track.subtractive;
  }

  #url(track, extension, query = {}) {
    const search = new URLSearchParams(this.#isRemoved(track) ? { taken_from: this.#value.input, ...query } : query);
    if (extension === "png") search.set("axis_rate", this.#value.axisRate);
    if (extension === "wav" && track.cutDb) search.set("cut_db", track.cutDb);
    return `media/${track.key}.${extension}${search.size ? "?" : ""}${search}`;
  }

  #gainDb(track) {
    return this.#matched && !this.#isRemoved(track) ? track.matchDb : 0;
  }

  #pictures() {
    const base = this.#view === "difference" && this.#heard.find((lane) => lane.label === this.#part(".against select").value);
    return this.#value.lanes.map((lane) => {
      const change = base && lane !== base ? { against: base.track.key } : {}; // the base keeps its own spectrogram
      if (!lane.track) return null;
      const seconds = this.#value.isAligned ? this.#value.seconds : lane.track.seconds;
      return { seconds, url: (query) => this.#url(lane.track, "png", { ...change, ...query }) };
    });
  }

  // Load what this view plays, and hand the selected take to the player. The latest request does any playing.
  async #sound() {
    const request = ++this.#requests;
    const [player, value] = [this.#nextPlayer, this.#value];
    const urls = this.#heard.map(({ track }) => this.#url(track, "wav"));
    const error = await player.load(urls).catch((error) => error);
    if (request !== this.#requests || value !== this.#value) return;
    const startsPlaying = this.#wantsToPlay;
    this.#wantsToPlay = false;
    if (error) {
      this.player.pause();
      return this.#showNotes([`Cannot play: ${error.message}. Pick the clip again.`], []);
    }
    const { track } = this.#heard.find((lane) => lane.label === this.#selected);
    player.select(this.#url(track, "wav"), 10 ** (this.#gainDb(track) / 20));
    player.keepOnly(urls);
    if (player !== this.player) player.replace(this.player);
    this.player = player;
    if (this.#startAt !== null) player.seek(this.#startAt);
    this.#startAt = null;
    if (startsPlaying) player.play();
    this.#showTransport();
  }

  // Takes that are not aligned share no position, so the next one starts afresh.
  #rewind(seconds) {
    this.#wantsToPlay ||= this.player.playing;
    this.player.pause();
    this.player.setLoop(null);
    this.#startAt = seconds;
  }

  #select(label) {
    this.#selected = label;
    for (const button of this.#root.querySelectorAll(".take")) button.ariaPressed = button.dataset.label === label;
    return this.#sound();
  }

  #listenTo(label) {
    if (!this.#value.isAligned) this.#rewind(0);
    this.#wantsToPlay = true;
    return this.#select(label);
  }

  #seek(seconds, top) {
    let bottom = 0;
    const lane = top !== null && this.#value.lanes.find(({ height }) => (bottom += height + this.#value.gap) > top);
    if (lane?.track && !this.#value.isAligned && lane.label !== this.#selected) this.#rewind(seconds);
    if (lane?.track) this.#select(lane.label);
    const { loop } = this.player;
    if (loop && (seconds < loop.start || seconds > loop.stop)) this.player.setLoop(null);
    this.player.seek(seconds);
  }

  #playOrPause() {
    if (this.player.playing) return this.player.pause();
    this.#wantsToPlay = true;
    this.#select(this.#selected);
  }

  #toggleLoop() {
    const [start, stop] = this.#timeline.zoom ?? [0, this.#value.seconds];
    this.player.setLoop(this.player.loop ? null : { start, stop });
  }

  #toggleMatch() {
    this.#matched = !this.#matched;
    this.#showView();
    this.#sound();
  }

  #setView(view) {
    if (this.#part(`[data-view="${view}"]`).hidden) return;
    this.#view = view;
    this.#showView();
    this.#sound();
    this.#timeline.showPictures(this.#pictures());
  }

  #onKey(event) {
    const { target } = event;
    if (!this.#value || !this.#root.offsetParent || !isForPage(event)) return;
    // Someone who tabbed to a control expects Space and the arrows to work that control.
    const onControl = target.matches("button, input, a") && !focusCameByPointer;
    const toggle = (view) => () => this.#setView(this.#view === view ? "takes" : view);
    const actions = { l: () => this.#toggleLoop(), m: () => this.#toggleMatch(), r: toggle("removed"), d: toggle("difference") };
    if (!onControl) actions[" "] = () => this.#playOrPause();
    if (!target.matches("input")) {
      actions.arrowleft = () => this.#seek(this.player.position - 1, null);
      actions.arrowright = () => this.#seek(this.player.position + 1, null);
    }
    this.#heard.slice(0, 10).forEach(({ label }, n) => (actions[(n + 1) % 10] = () => this.#listenTo(label)));
    const action = actions[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    action();
  }

  #showMessage(text, isError) {
    Object.assign(this.#part(".message"), { hidden: !text, textContent: text ?? "" }).classList.toggle("error", !!isError);
    this.#part(".body").hidden = !!text;
  }

  #showNotes(problems, notes) {
    const item = (className) => (textContent) => make("li", { className, textContent });
    this.#part(".notes").replaceChildren(...problems.map(item("error")), ...notes.map(item("")));
  }

  #showView() {
    for (const button of this.#root.querySelectorAll("[data-view]")) button.ariaPressed = button.dataset.view === this.#view;
    const isDifference = this.#view === "difference";
    this.#part(".against").hidden = !isDifference;
    this.#part(".match").ariaPressed = this.#matched;
    const { low, high, colours } = this.#value.scales[isDifference ? "change" : "level"];
    this.#part(".legend .band").textContent = this.#value.band;
    this.#part(".legend .low").textContent = `${isDifference ? "quieter " : ""}${signed(low)}`;
    this.#part(".legend .high").textContent = `${signed(high)} ${isDifference ? "dB louder" : "dBFS"}`;
    this.#part(".legend i").style.background = `linear-gradient(to right, ${colours})`;
    this.#root.style.setProperty("--gap", `${this.#value.gap}px`);
    this.#root.style.setProperty("--axis", `${this.#value.figure.layout.margin.l}px`);
    this.#root.style.setProperty("--ticks", `${this.#value.figure.layout.margin.b}px`);
    this.#part(".heads").replaceChildren(...this.#value.lanes.map((lane) => this.#head(lane)));
  }

  #head(lane) {
    const { label, track, height } = lane;
    const head = make("div", { className: "head" });
    head.style.height = `${height}px`;
    const name = make("b", { textContent: label, title: label });
    if (!track) {
      head.append(make("div", { className: "caption" }, name, make("small", { textContent: lane.detail })));
      return head;
    }
    const removed = this.#isRemoved(track);
    const gainDb = this.#gainDb(track) - track.cutDb;
    const gain = Math.abs(gainDb) >= 0.05 ? ` ${signed(gainDb, 1)}` : "";
    const level = track.levelDb === null ? "silent" : `${signed(track.levelDb, 1)}${gain} dB`;
    const rate = this.#heard.some((other) => other.track.rate !== track.rate) ? ` · ${track.rate}` : "";
    const detail = make("small", { textContent: removed ? "what it removed" : level + rate, title: "Active speech level (dBov)" });
    if (track.colour) detail.prepend(make("i", { style: `background: ${track.colour}` }));
    const number = this.#heard.indexOf(lane) + 1;
    const key = make("kbd", { textContent: number <= 10 ? number % 10 : "·" });
    const button = make("button", { className: "take", ariaPressed: label === this.#selected }, key, name, detail);
    button.dataset.label = label;
    button.onclick = () => this.#listenTo(label);
    const download = `${track.file}${removed ? "_removed" : ""}${track.cutDb ? `_minus-${track.cutDb}-dB` : ""}.wav`;
    const title = `Download ${download}`;
    const link = this.#part(":scope > .download").cloneNode(true);
    head.append(button, Object.assign(link, { href: this.#url(track, "wav"), download, title, ariaLabel: title, hidden: false }));
    return head;
  }

  #showTransport() {
    cancelAnimationFrame(this.#frame);
    const { playing, position, duration, loop } = this.player;
    if (playing) this.#frame = requestAnimationFrame(() => this.#showTransport());
    this.#part(".clock").textContent = `${clock(position)} / ${clock(duration)}`;
    this.#timeline.showPosition(position);
    if (this.#shown?.playing === playing && this.#shown.loop === loop) return;
    this.#shown = { playing, loop };
    this.#part(".play").classList.toggle("playing", playing);
    this.#part(".play").ariaLabel = playing ? "Pause" : "Play";
    this.#part(".loop").ariaPressed = !!loop;
    this.#timeline.showLoop(loop);
  }
}

let focusCameByPointer = false;
document.addEventListener("pointerdown", () => (focusCameByPointer = true), true);
document.addEventListener("keydown", (event) => event.key === "Tab" && (focusCameByPointer = false), true);
