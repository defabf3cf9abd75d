import pytest

from tests.text.helpers import DEFAULT, HTML


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("r&eacute;siliation imm&#233;diate", "résiliation immédiate"),
        ("<p>ca<b></b>sino bo<span>nus</span> jack<!-- x -->pot</p>", "casino bonus jackpot"),
        ("one<BR/>two<td>three</td><td>four&nbsp;five", "one two three four five"),
        ("ca<made-up x>si<o:p>no", "casino"),
        ("<a title='a > b' href=\"x>y\" id=it's>link</a>", "link"),
        ("<!DOCTYPE html><?xml a?><style>p {}</style>a<SCRIPT>'<p>x'</script >b", "ab"),
        ("a<!-->b<!-- <p>c --> d <!-- e", "ab d"),
        (
            "&lt;b&gt;x &amp;lt; AT&T &nosuch; &#x63;&#X61;&#00000000000116",
            "b x lt at t nosuch cat",
        ),
        ("a&#0;b&#xD800;c&#99999999999;d", "a b c d"),
        ("cl&shy;a&#8203;im c&#1072;sino", "claim casino"),
        ("jo&#64;example<b>.</b>com 020<i>7946</i>0018", "<email> example com <number:11>"),
        ("from <jo@example.com> 1 < 2 <3 a <b then", "from <email> example com 1 2 3 a b then"),
    ],
)
def test_it_reads_what_a_browser_shows(text, tokens):
    assert HTML.tokens(text) == tokens.split()


def test_markup_is_text_unless_asked():
    assert DEFAULT.tokens("<b>caf&eacute;</b>") == ["b", "caf", "eacute", "b"]


def test_a_missing_text_stays_missing():
    assert HTML.stream([None, "", "<p>"]).tobytes() == b"\xfd\xff\xff"
