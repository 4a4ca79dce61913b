// What the whole workbench needs from the start.

import "./number-boxes.js";
import "../components/clip_keys.js";
import { includeAudioElements } from "../components/player/one-sound.js";

includeAudioElements();
