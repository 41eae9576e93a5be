"""Reading the prompts file, and prompts that a table names by their whole question."""

import hashlib

import pytest

from corater import InputError, Prompt
from corater.tables.prompts import fill_questions, read_prompts


def read_prompts_from(directory, source):
    path = directory / "prompts.toml"
    path.write_text(source)
    return read_prompts(path)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("[a]\nquestion = \u201cWhy?\u201d\n", "line 2: a curly quotation mark"),
        ("[a]\nquestion = \u2018Why?\u2019\n", "line 2: a curly quotation mark"),
        ('[a]\nquestion = "Why?\u201d\nrubric = "b"\n', "line 2: a curly quotation mark"),
        ("[a]\nquestion = 'Why?\u2019\n", "line 2: a curly quotation mark"),
        ("[\u201ca b\u201d]\n", "line 1: a curly quotation mark"),
        ('[a]\npassage = """b\nc\u201d\u201d\u201d\nrubric = """d"""\n', "line 3: a curly"),
        ("[a]\nquestion = Is \u201cb\u201d true?\n", "line 2.*between straight quotes, as in"),
        ('[a]\npassage = """\nb\n2 \\times 3"""\n', r"line 4: .* \\t of \\times .*single quotes"),
        *(
            (f'[a]\nquestion = "It\'s #1: \\\\\\{command} x"\n', rf"line 2: .* of \\{command} ")
            for command in ("frac", "beta", "epsilon", "rho", "neq", "ne", "theta", "textbf")
        ),
        *(
            (f'[a]\nquestion = "\\{command} x"\n', "line 2: .*a backslash .*single quotes")
            for command in ("sqrt", "underline", "xi", "(")
        ),
    ],
)
def test_prompts_file_error_names_the_line_cause_and_remedy(tmp_path, source, message):
    with pytest.raises(InputError, match=message):
        read_prompts_from(tmp_path, source)


@pytest.mark.parametrize(
    ("value", "expected_question"),
    [
        (r"'''It's 2 \times 3'''", r"It's 2 \times 3"),
        (r"""'"2 \times 3"' # "\frac" """, r'"2 \times 3"'),
        (r'"2 \\times 3"', r"2 \times 3"),
        (r'"d) one\ne) two\r\nnext\tcolumn\nequal"', "d) one\ne) two\r\nnext\tcolumn\nequal"),
        ('"""Is \u201cb\u201d \\\n  "true""""', 'Is \u201cb\u201d "true"'),
    ],
)
def test_intended_escapes_and_quotes_in_a_prompt_are_kept(tmp_path, value, expected_question):
    prompts = read_prompts_from(tmp_path, f"[a]\nquestion = {value}\n")
    assert prompts["a"].question == expected_question


def test_long_question_gets_one_short_name_in_every_file(read_rows_from, tmp_path, caplog):
    question = "Is it secret? " * 20 + "Why?"
    expected_name = f"question-{hashlib.sha256(question.encode()).hexdigest()[:12]}"
    labels = [question, question.replace(" ", "  "), f"{question} Discuss.", "a" * 200]
    rows = read_rows_from("prompt,text\n" + "".join(f"{label},An essay.\n" for label in labels))
    assert [row.prompt == expected_name for row in rows] == [True, True, False, False]
    assert rows[3].prompt == "a" * 200
    assert list(read_prompts_from(tmp_path, f'["{question}"]\n')) == [expected_name]
    assert f"{expected_name} (row 2)" in caplog.text
    assert "secret" not in caplog.text


def test_unknown_latex_command_is_rejected_or_logs_a_warning(tmp_path, caplog):
    with pytest.raises(InputError, match=r"line 2: .* of \\tensor "):
        read_prompts_from(tmp_path, '[a]\nquestion = "\\tensor{x}"\n')
    read_prompts_from(tmp_path, '[a]\nquestion = "One.\\nTwo.\\n\\ta) three"\n')
    assert not caplog.text
    read_prompts_from(tmp_path, '[a]\n\nquestion = "x \\nexists y"\n')
    assert "line 3: \\n or \\t before a word" in caplog.text


def test_long_question_fills_only_a_missing_question(read_rows_from):
    question = "Why? " * 50 + "Discuss."
    rows = read_rows_from(f"prompt,text\n{question},One.\nshort,Two.\n")
    name = rows[0].prompt
    assert fill_questions({}, rows) == {name: Prompt(question=question)}
    assert fill_questions({name: Prompt(rubric="R")}, rows)[name] == Prompt(
        question=question, rubric="R"
    )
    assert fill_questions({name: Prompt(question="Q")}, rows)[name].question == "Q"


def test_essays_in_the_prompt_column_are_rejected(read_rows_from):
    def build_csv(text):
        return "prompt,text\n" + "".join(f"{'SECRET ' * 40}{index},{text}\n" for index in range(3))

    assert len(read_rows_from(build_csv("A long essay. " * 40))) == 3
    with pytest.raises(
        InputError, match="the prompt column seems to hold the essays"
    ) as error_info:
        read_rows_from(build_csv("garden"))
    assert "SECRET" not in str(error_info.value)
