"""Every option that an error suggests settles it, as it is spelt for Python and for the command line."""

import ast
import re
import shlex

import pytest
from support import run

import abline as ab

ROWS = "".join(f"{k * k % 7}.5,{k},town {k % 3}\n" for k in range(30))
TABLE = "y,x,g\n" + ROWS
DOUBTS = {
    "units": "y,x,g\nEUR,mg,\n" + ROWS,
    "a survey's rows": 'y,x,g\n"What did\nit cost?",How much?,Where?\n"{""id"":1}","{""id"":2}",x\n' + ROWS,
    "a survey's rows, and gaps": "y,x,g\nCost?,Dose?,Town?\nResponse,Response,\n,,a\n,1,b\n" + ROWS,
    "a survey with one column of numbers": "y,g\nAge?,Why?\nQ1,Q2\n1,a\n2,b\n4,a\n",
    "a title as wide as the spaces": "Costs by town\n" + TABLE.replace(" ", "").replace(",", " "),
    "no names": ROWS,
    "a comment and no names": "# trial\n" + ROWS,
    "same names": "y,y,g\n" + ROWS,
    "a name too few": "y,x\n" + ROWS,
    "short rows": f"{TABLE}1\n{ROWS}2,3\n",
    "short and long rows": f'{TABLE}1\n1,2,"a\nb",c\n{ROWS}1,2,3,4\n',
    "an open quote": f'{TABLE}1,2,"x\n{ROWS}',
    "totals": f"{TABLE}1,2,Total\n1,2,Mean\n",
    "a total above a footnote": f"{TABLE}1,2,Total\n\nSource: us\n",
    "many words": TABLE + "".join(f"{word},1,a\n" for word in ("low", "high", "none", "lost", "late", "?!")),
    "two marks": TABLE + '"1,5",1,a\n',
    "thousands or decimals": 'y,x\n"1,234",1\n"2,345",2\n5,3\n',
    "one column of thousands or decimals": "y\n1,234\n2,345\n5\n",
    "days or months": "y,x\n1,01/02/2024\n2,03/02/2024\n4,03/04/2024\n",
    "a day that is none": "y,x\n1,2024-02-30\n2,2024-02-01\n4,2024-02-02\n",
    "two currencies": "y,x\n1,$1\n2,€2\n4,$3\n",
    "flags": TABLE + "1.5 p,1,a\n2.5 e,1,a\n",
    "codes": "y,x\n1,250.1\n2,250.10\n4,401.9\n",
}
SUGGESTION = re.compile(r'ab\.read\(path, (\w+)=(.+?)\) or (--[\w-]+(?: "[^"]*"| \'[^\']*\'| [\w,]*\w)?)')


@pytest.mark.parametrize("doubt", DOUBTS)
def test_every_suggested_option_settles_the_error(doubt, saved):
    path = saved(DOUBTS[doubt])
    with pytest.raises(ab.AblineError) as caught:
        ab.read(path)
    suggestions = SUGGESTION.findall(str(caught.value))
    assert suggestions
    for name, value, flag in suggestions:
        assert ab.read(path, **{name: ast.literal_eval(value)}).height >= 3
        result = run("missing", path, *shlex.split(flag))
        assert result.exit_code == 0, (flag, result.stderr)
