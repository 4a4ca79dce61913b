"""Audio keeps its rate through every kind of system, offline and streaming."""

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import butter, sosfiltfilt

import earbench
from earbench.audio.level import level_db
from earbench.audio.live_resampler import LiveResampler
from tests.helpers import noisy, speech, write
from tests.system.test_realtime import streamed

RATES = [8_000, 11_025, 22_050, 44_100, 48_000]


def upper(signal, rate=48_000):
    return sosfiltfilt(butter(10, [8_400, 20_000], "bandpass", fs=rate, output="sos"), signal).astype(np.float32)


def full_band(name="french-1", seconds=2, rate=48_000):
    """Bundled speech, with a copy of its 4 to 8 kHz moved up by 6 kHz, where it follows the same syllables."""
    signal = soxr.resample(speech(name, seconds), 16_000, 48_000)
    top = sosfiltfilt(butter(8, 4_000, "highpass", fs=48_000, output="sos"), signal)
    shifted = upper(2 * top * np.cos(2 * np.pi * 6_000 * np.arange(len(top)) / 48_000))
    return soxr.resample(signal + shifted, 48_000, rate)


@pytest.mark.parametrize("rate", RATES)
def test_run_writes_at_the_inputs_rate_and_length(cli, tmp_path, rate):
    signal = full_band(seconds=1, rate=rate)[:-7]
    source, output = write(tmp_path / "in.wav", signal, rate), tmp_path / "out.wav"
    for system in ("dpcrn-small", "trgconv-vocoder-direct", "log-mmse+dpcrn-small"):
        cli.ok("run", system, source, "-o", output)
        assert (soundfile.info(output).samplerate, soundfile.info(output).frames) == (rate, len(signal))
    cli.ok("run", "dpcrn-small", source, "--rate", 16_000, "-o", output)
    expected = earbench.run("dpcrn-small", soxr.resample(signal, rate, 16_000)).audio
    assert level_db(soundfile.read(output, dtype="float32")[0] - expected) < level_db(expected) - 35


@pytest.mark.parametrize("rate", ["0", "100", "1000000"])
def test_a_rate_that_is_none_is_refused(cli, tmp_path, rate):
    source = write(tmp_path / "in.wav", speech(seconds=1))
    assert "4000 to 384000 Hz" in cli.error("run", "log-mmse", source, "--rate", rate, "-o", tmp_path / "out.wav")


def test_an_array_may_come_with_its_rate_in_either_way():
    signal = full_band(seconds=1)
    by_pair, by_keyword = earbench.run("log-mmse", (signal, 48_000)), earbench.run("log-mmse", signal, rate=48_000)
    assert by_pair.rate == by_keyword.rate == 48_000
    assert np.array_equal(by_pair.audio, by_keyword.audio)
    with pytest.raises(earbench.InputError, match="in that order"):
        earbench.run("log-mmse", (48_000, signal))

    clip = earbench.load_clip(noisy(signal), signal, rate=48_000)
    bare = clip.input, clip.at(16_000).input
    full, narrow = (earbench.score(output, clip, "stoi").values["stoi"] for output in bare)
    assert full == pytest.approx(narrow) and full > 0.8


def test_the_input_passes_whole_when_nothing_is_taken_away():
    signal = noisy(full_band(seconds=1))
    np.testing.assert_allclose(earbench.run("unprocessed", (signal, 48_000)).audio[200:], signal[200:], atol=1e-5)


def test_real_speech_keeps_its_upper_band_and_loses_the_noise_there(data):
    def level(signal):
        """Averaged in dB, so that the pauses count as much as the sibilants."""
        return np.mean([level_db(frame) for frame in np.array_split(upper(signal), len(signal) // 1536)])

    errors = []
    for file in sorted((data / "test/fullband/noisy").iterdir()):
        clip = earbench.load_clip(file, file.parents[1] / "clean" / file.name)
        output = earbench.run("dpcrn-small", clip).audio
        errors.append([level(signal) - level(clip.reference) for signal in (clip.input, output)])
    before, after = np.mean(errors, axis=0)
    assert before > 5 and abs(after) < before / 2


def test_echo_above_8_khz_does_not_leak_and_the_near_end_keeps_its_band():
    rate, silence = 48_000, np.zeros(2 * 48_000, np.float32)
    far = np.concatenate([full_band("english-1", 6), silence, silence])
    near = np.concatenate([silence, silence[:rate], full_band("italian-1", 3), silence, full_band("italian-1", 2)])
    dull_near = near.copy()  # in double talk it has no upper band, so whatever is there is echo
    dull_near[: 8 * rate] -= sosfiltfilt(butter(12, 7_800, "highpass", fs=rate, output="sos"), near[: 8 * rate])
    echo = 0.7 * np.roll(far, 9_731) + 0.2 * np.roll(far, 11_000)
    output = earbench.run("gconv-aec", earbench.load_clip(noisy(dull_near + echo, 1e-5), far=far, rate=rate)).audio
    for seconds in ((0, 3), (3, 6)):
        part = slice(*(rate * second for second in seconds))
        assert level_db(upper(output)[part]) < level_db(upper(echo)[part]) - 35
    assert level_db(upper(output)[8 * rate :]) == pytest.approx(level_db(upper(near)[8 * rate :]), abs=2)


def test_a_full_band_model_gets_and_gives_48_khz_also_in_a_chain(tmp_path):
    (tmp_path / "net.py").write_text(
        "import numpy as np\nSAMPLE_RATE = 48_000\ndef late(audio):\n    return np.roll(audio, 961) / 2\n"
    )
    signal, late = full_band(), f"{tmp_path}/net.py:late"
    for system, gain in ((late, 2), (f"{late}+unprocessed+{late}", 4)):
        take = earbench.run(system, (signal, 48_000))
        assert take.delay_ms == pytest.approx(961 / 48 * gain / 2)
        np.testing.assert_allclose(gain * take.audio[200:-3000], signal[200:-3000], atol=1e-4)


def test_the_limit_brings_back_a_band_that_a_16_khz_model_lacks(tmp_path):
    (tmp_path / "net.py").write_text("def same(audio):\n    return audio\n")
    signal, system = full_band(), f"{tmp_path}/net.py:same"
    plain, capped = (earbench.run(system, (signal, 48_000), limit).audio for limit in (None, 6))
    assert level_db(upper(plain)) < level_db(upper(signal)) - 40
    assert level_db(upper(capped)) == pytest.approx(level_db(upper(signal)) - 6, abs=0.1)


@given(st.sampled_from(RATES), st.booleans(), st.lists(st.integers(0, 3000)))
def test_the_live_resampler_gives_what_soxr_gives_whatever_the_chunks(rate, is_upward, cuts):
    rates = (16_000, rate) if is_upward else (rate, 16_000)
    signal = np.sin(np.arange(3000) ** 2 * 1e-4, dtype=np.float32) * np.hanning(3000).astype(np.float32)
    resampler = LiveResampler(*rates, signals=1)
    live = np.concatenate([resampler(chunk[None])[0] for chunk in np.split(signal, sorted(cuts))])
    assert len(live) >= (3000 / rates[0] - resampler.look_ahead_seconds) * rates[1]
    np.testing.assert_allclose(live, soxr.resample(signal, *rates)[: len(live)], atol=1e-4)


def test_a_stream_at_any_rate_gives_the_offline_output():
    for rate, limit in ((8_000, None), (44_100, None), (48_000, 12)):
        signal, stream = noisy(full_band(seconds=1, rate=rate)), earbench.stream("dpcrn-small", limit, rate)
        live = streamed(stream, [signal], np.random.default_rng(0).integers(rate, size=50))
        offline = earbench.run("dpcrn-small", (signal, rate), limit).audio
        kept = slice(rate // 10, -rate // 10)
        assert len(live) == len(offline)
        assert level_db((live - offline)[kept]) < level_db(offline) - 40
        if rate > 16_000:
            assert level_db(upper(live - offline, rate)[kept]) < level_db(upper(offline, rate)) - 30
