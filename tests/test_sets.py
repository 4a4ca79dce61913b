"""Test sets as they are distributed, and as people list them."""

import shutil

import numpy as np
import pytest

from earbench.audio.errors import InputError
from earbench.audio.level import level_db
from earbench.evalsets.sets import open_set
from earbench.evalsets.simulated import SIMULATED
from tests.helpers import speech, write
from tests.test_evalsets import touch


def described(path):
    def short(file):
        return file and file.relative_to(path if path.is_dir() else path.parent).as_posix()

    return [
        (e.name, short(e.input), short(e.reference), short(e.far), dict(e.tags)) for e in open_set(str(path)).entries
    ]


@pytest.mark.parametrize(
    ("folder", "clips", "task", "has_reference"),
    [
        ("voicebank", 103, None, True),
        ("voicebank/clean", 103, None, False),
        ("dns2020", 30, None, True),
        ("echo_real", 16, "echo", False),
        ("echo_real/blind2022", 12, "echo", False),
        ("echo_synthetic", 3, "echo", True),
    ],
)
def test_the_public_sets_load(data, folder, clips, task, has_reference):
    found = open_set(str(data / "test" / folder))
    assert (len(found.entries), found.task, found.has_reference, found.notes) == (clips, task, has_reference, ())
    assert all(entry.load().spans for entry in found.entries[:3] if task == "echo")


def test_voicebank_as_distributed(tmp_path):
    touch(
        tmp_path,
        *(f"{kind}_{part}_wav/p232_001.wav" for kind in ("clean", "noisy") for part in ("testset", "trainset_28spk")),
    )
    touch(tmp_path, "logfiles/log_testset.txt", "testset_txt/p232_001.txt")
    (tmp_path / "logfiles/log_testset.txt").write_text("p232_001 bus 1.750000e+01\n")
    (tmp_path / "testset_txt/p232_001.txt").write_text("Please call Stella.\n")
    tags = {"noise": "bus", "snr_db": "17.5"}
    assert described(tmp_path) == [
        ("p232_001", "noisy_testset_wav/p232_001.wav", "clean_testset_wav/p232_001.wav", None, tags)
    ]
    assert open_set(str(tmp_path)).entries[0].transcript == "Please call Stella."


def test_dns_as_distributed(tmp_path):
    noisy = "clnsp102_traffic_248091_3_snr0_tl-21_fileid_268"
    for part in ("no_reverb", "with_reverb"):
        touch(
            tmp_path / "synthetic" / part,
            f"noisy/{noisy}.wav",
            "clean/clean_fileid_268.wav",
            "clean/clean_fileid_26.wav",
        )
    touch(tmp_path, "real_recordings/ms_realrec_1.wav")
    assert [(reference, tags) for _, _, reference, _, tags in described(tmp_path)] == [
        (f"synthetic/{part}/clean/clean_fileid_268.wav", {"subset": f"synthetic/{part}", "snr_db": "0"})
        for part in ("no_reverb", "with_reverb")
    ]
    notes = " ".join(open_set(str(tmp_path)).notes)
    assert "real_recordings" in notes
    assert "clean_fileid_26.wav has no partner" in notes


def test_a_synthetic_echo_scenes_reference_is_brought_to_its_level(tmp_path):
    near, far = speech("french-1", 4), speech("italian-1", 4)
    for folder, stem, signal in (
        ("nearend_speech", "nearend_speech", near),
        ("farend_speech", "farend_speech", far),
        ("echo_signal", "echo", far / 4),
        ("nearend_mic_signal", "nearend_mic", 0.3 * near + far / 4),
    ):
        write(tmp_path / folder / f"{stem}_fileid_7.wav", signal)
    (tmp_path / "meta.csv").write_text("nearend_speaker,ser,fileid\nx,-3,7\n")
    [entry] = open_set(str(tmp_path)).entries
    assert level_db(entry.load().reference) == pytest.approx(level_db(0.3 * near), abs=0.2)
    assert np.array_equal(entry.load().far, far)
    assert entry.tags == {"ser": "-3"}


def test_a_zipped_set_equals_the_folder(tmp_path):
    touch(tmp_path / "mine/inner", "Noisy/a.wav", "Clean/A.flac", "enhanced/a.wav")
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "mine")
    [entry] = open_set(archive).entries
    assert (entry.name, entry.reference.name) == ("a", "A.flac")


def test_references_without_recognisable_inputs_are_not_taken_for_recordings(tmp_path):
    touch(tmp_path, "clean/a.wav", "dirty/a.wav")
    with pytest.raises(InputError, match="no noisy or input folder"):
        open_set(str(tmp_path))


@pytest.mark.parametrize(
    "text",
    [
        "input,reference,snr,noise\nn/a.wav,c/a.wav,5,babble\nn/b.wav,c/b.wav,7.5,babble\n",
        "\ufeffMy test set\r\n\r\nNoisy Path;Clean_File;SNR;Noise\r\n"
        "n\\a.wav;c\\a.wav;5,0;babble\r\n;;;\r\n n/b.wav ;c/b.wav;7,5;Babble\r\n",
        'noise\tsnr\tref\tmix\nbabble\t5.0\t"c/a.wav"\tn/a.wav\nbabble\t7.50\tc/b.wav\tn/b.wav',
    ],
)
def test_a_manifest_however_it_was_saved(tmp_path, text):
    touch(tmp_path, "n/a.wav", "n/b.wav", "c/a.wav", "c/b.wav")
    (tmp_path / "set.csv").write_bytes(text.encode())
    assert described(tmp_path / "set.csv") == [
        ("n/a", "n/a.wav", "c/a.wav", None, {"snr": "5", "noise": "babble"}),
        ("n/b", "n/b.wav", "c/b.wav", None, {"snr": "7.5", "noise": "babble"}),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("speaker,snr\nx,5\n", "needs a column called input"),
        ("input,snr\na.wav,5\nb.wav,5\n", r"line 3: .*b\.wav does not exist"),
        ("input,snr\na.wav,5\na.wav,6\n", "line 3: a is listed twice"),
        ("input,talk\na.wav,maybe\n", "line 2: talk must be"),
        ("input,snr\n", "no usable clip"),
    ],
)
def test_a_faulty_manifest_names_the_cause(tmp_path, text, message):
    touch(tmp_path, "a.wav")
    (tmp_path / "set.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        open_set(str(tmp_path / "set.csv"))


@pytest.mark.parametrize("name", SIMULATED)
def test_simulated_sets_repeat_and_are_tagged(name):
    first, second = open_set(name).entries, open_set(name).entries
    assert first == second
    assert first[-1].key() == second[-1].key() != first[0].key()
    assert len({entry.name for entry in first}) == len(first) >= 12
    assert all(entry.tags for entry in first)


def test_simulated_calls_have_the_talk_that_their_tag_names():
    for entry in open_set("sim-echo").entries[::8]:
        talks = {span.talk for span in entry.load().spans}
        assert "both" in talks if entry.tags["talk"] == "both" else talks == {entry.tags["talk"]}
