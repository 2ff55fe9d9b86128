import pytest

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.settings.loading import read_settings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_as_windows_saves_it(tmp_path, encoding):
    path = tmp_path / "steptrace.toml"
    path.write_text('[tools."退款"]\nside_effect = true\n', encoding=encoding, newline="\r\n")
    assert read_settings(path).tools["退款"].side_effect is True


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('timzone = "UTC"', "no setting timzone"),
        ('timezone = "Beijing"', "'Beijing' is no time zone"),
        ('[[prices]]\nmodel = "m"\ninput = -1\noutput = 1', "prices.0.input is -1"),
        ('[[prices]]\nmodel = "m"\ninput = nan\noutput = inf', "prices.0.output is inf"),
        ('[tools.pay]\nerror_pattern = "("', "not a regular expression"),
        ("timezone =", "line 1"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, words):
    (tmp_path / "steptrace.toml").write_text(text + "\n")
    with pytest.raises(BadInputError, match=words):
        read_settings(tmp_path / "steptrace.toml")
