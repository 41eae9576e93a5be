"""Which text CSS hides, with Chromium's rendering as the reference."""

import html
import io
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.image import imread

from corater.text.markup import read_markup
from tests.support.browsers import launch_chromium

PROBE = "PROBE"
FRAME_HEIGHT = 50


def with_sheet(css, body=f'<div class="a b" id="c"><p lang="en">{PROBE}</p></div>'):
    return f"<style>{css}</style>{body}"


def with_style(css, parent_css="background: white"):
    return f'<div style="{parent_css}"><p style="{css}">{PROBE}</p></div>'


DECIDABLE_PAGES = [
    *map(
        with_sheet,
        [
            "#c { display: none }",
            "span.a { display: none }",
            ".a.b > p[lang=en]:not(.x) { display: none }",
            ".a.x p { display: none }",
            "#c p { display: block } .a p { display: none }",
            "#c p { display: block } p { display: none !important }",
            "p { display: none } p { display: block }",
            "p { display: none; display: nonsense }",
            "p { d\\69 splay: /* a comment */ NONE }",
            "<!-- p { display: none } -->",
            "/* p { display: none } */",
            "p:hover, p::after { display: none }",
            "div:has(> p) { display: none }",
            "style + div, div:first-child { visibility: hidden }",
            "div { visibility: hidden } p { visibility: visible }",
            "div { display: none } p { display: block }",
            ".a { p { display: none } }",
            ".x { & p { display: none } }",
            "@media print { p { display: none } }",
            "@media not print { p { display: none } }",
            "@media screen and (min-width: 10px), print { p { display: none } }",
            "@media (max-width: 480px) { p { display: none } }",
            "@media (prefers-color-scheme: dark) { p { opacity: 0 } }",
            "@media (min-width: 1000px) { p { font-size: 20px; color: navy } }",
            ":root { --x: none } p { display: var(--x) }",
            ":root { --x: none } div { --x: block } p { display: var(--x) }",
            "p { display: var(--missing, var(--other, none)) }",
            "p { display: none; display: var(--missing) }",
            "p { --a: var(--b); --b: var(--a); display: var(--a) }",
            "div { --level: 255 } p { color: rgb(var(--level) 255 255); background: white }",
            "body { background: #202124; color: #e8eaed }",
            "html { background: black }",
            ":root { color-scheme: dark }",
            ":root { color-scheme: dark } p { color: #111 }",
            "div { font-size: 0 } p { all: initial }",
        ],
    ),
    *(
        with_style(f"color: {color}")
        for color in (
            *("WHITE", "ivory", "#fff", "#fefefeff", "#0000", "transparent", "rgb(100%,100%,100%)"),
            *("rgb(0 0 0 / 1%)", "hsl(0 0% 99%)", "hwb(0 100% 0%)", "lab(100 0 0)", "lch(99 0 0)"),
            *(
                "oklch(1 0 0)",
                "oklab(0.3 0 0)",
                "color(display-p3 1 1 1)",
                "color(xyz 0.95 1 1.08)",
            ),
            *("color(srgb-linear 0.1 0.1 0.1)", "canvas", "windowtext", "gray", "#f1c40f", "whit"),
        )
    ),
    *map(
        with_style,
        [
            "color: white; color: nonsense",
            "-webkit-text-fill-color: white",
            "background: currentcolor",
            "background: rgba(0, 0, 0, 0.02); color: white",
            "background: linear-gradient(to right, navy, black); color: white",
            "background: linear-gradient(black, black)",
            "opacity: 0.5",
            "opacity: 1%",
            "font: 0/0 a",
            "font: italic 700 12pt/2 Georgia",
            "font-size: 0.01in",
            "font-size: xx-small",
            "zoom: 0.01",
            "transform: scale(0)",
            "transform: rotate(0rad) translateZ(0px)",
            "transform: translateX(-9999px)",
            "position: absolute; left: -9999px",
            "position: relative; right: 999em",
            "left: -9999px",
            "margin: 0 0 0 -9999px",
            "margin-left: 3in; text-indent: -3in",
            "height: 0; overflow: hidden",
            "height: 0",
            "position: absolute; clip: rect(0 0 0 0)",
            "clip: rect(0 0 0 0)",
            "content-visibility: hidden",
        ],
    ),
    with_style("opacity: 0.1", "opacity: 0.1"),
    with_style("font-size: 1000%", "font-size: 2px"),
    with_style("font-size: 2em", "font-size: 0"),
    with_style("font-size: 0.05em", "font-size: 16px"),
    with_style("color: inherit", "color: #eee; background: #eee"),
    with_style("position: relative; left: 9999px", "position: relative; left: -9999px"),
    f'<p hidden style="display: block">{PROBE}</p>',
    f'<span style="height: 0; overflow: hidden">{PROBE}</span>',
    f'<b style="display: none"><p>{PROBE}</p></b>',
    f'<body bgcolor="000000" text="white"><p>{PROBE}</p></body>',
    f"<table bgcolor=navy width=99><tr><td><font color=navy>{PROBE}</font></td></tr></table>",
    f'<p style="color: white; background: white"><a href="#top">{PROBE}</a></p>',
    f'<style media="print">p {{ display: none }}</style><p>{PROBE}</p>',
    f"<template><style>p {{ display: none }}</style></template><p>{PROBE}</p>",
    f"<!--[if mso]><style>p {{ display: none }}</style><![endif]--><p>{PROBE}</p>",
    f"<dialog>{PROBE}</dialog>",
    f"<math><mphantom><mtext>{PROBE}</mtext></mphantom></math>",
]
UNDECIDABLE_PAGES = [
    with_style("color: white", ""),
    with_style("color: #ddd"),
    with_style("color: color-mix(in srgb, white 99%, black)"),
    with_style("color: white; text-shadow: 0 0 1px black"),
    with_style("background: url(paper.png)"),
    with_style("font-size: 4px"),
    with_style("font-size: calc(1em - 15px)"),
    with_style("filter: opacity(0)"),
    with_style("clip-path: inset(50%)"),
    with_style("transform: matrix(0, 0, 0, 0, 0, 0)"),
    with_style("text-indent: -9999px"),
    with_style("max-height: 60px; overflow: hidden"),
    with_style("position: absolute; left: 9999px"),
    with_sheet("@media (max-width: 1300px) { p { display: none } }"),
    with_sheet("@supports (color: red) { p { display: none } }"),
    with_sheet("p:defined { display: none }"),
    with_sheet("p::first-line { font-size: 0 }"),
    f"<details>{PROBE}</details>",
    f'<p><font style="font-size: 0">a</p><p>{PROBE}</p>',
    f'<p>{PROBE}</p><div style="position: fixed; inset: 0; background: white"></div>',
    "<div hidden>" + "<div>" * 300 + PROBE,
    with_sheet("a " + "div " * 6 + "p { color: red }", "<div>" * 200 + f"<p>{PROBE}</p>"),
    with_sheet("div " * 30 + "{ color: red }"),
    with_sheet(
        "".join(f"p {{ --v{n}: var(--v{n + 1}) var(--v{n + 1}) }}" for n in range(60))
        + "p { --v60: a; color: var(--v0) }"
    ),
    with_style("color: " + "a(" * 5000),
]


def classify_probe(page):
    """Return how the probe is read, beside a paragraph that is visible on any background."""
    other_paragraph = '<h6 style="color: black; background: white">Other text.</h6>'
    (run,) = (run for run in read_markup(page + other_paragraph).iter_runs() if PROBE in run.text)
    return "doubtful" if run.is_doubtful else run.kind or "visible"


@pytest.fixture(scope="module")
def is_seen_in_chromium():
    """For each decidable page, whether blanking the probe changes a word's worth of pixels."""
    frame_css = f"display: block; border: 0; width: 900px; height: {FRAME_HEIGHT}px"
    with launch_chromium() as browser:
        height = FRAME_HEIGHT * len(DECIDABLE_PAGES)
        tab = browser.new_page(viewport={"width": 200, "height": height})
        tab.set_content(f"<style>body {{ margin: 0 }} iframe {{ {frame_css} }}</style>")
        tab.set_default_timeout(120_000)
        tab.evaluate(
            """pages => pages.forEach(page => {
                const frame = document.body.appendChild(document.createElement("iframe"));
                frame.contentDocument.write(`<style>body, p { margin: 0 }</style>${page}`);
                frame.contentDocument.close();
            })""",
            DECIDABLE_PAGES,
        )
        with_probe = imread(io.BytesIO(tab.screenshot()))
        tab.evaluate(
            """probe => document.querySelectorAll("iframe").forEach(({ contentDocument: page }) => {
                const walker = page.createTreeWalker(page.body, NodeFilter.SHOW_TEXT);
                while (walker.nextNode())
                    walker.currentNode.data = walker.currentNode.data.replace(probe, "\\xa0");
            })""",
            PROBE,
        )
        without_probe = imread(io.BytesIO(tab.screenshot()))
    is_changed = np.abs(with_probe - without_probe).max(axis=2) > 0.2
    pixel_counts = is_changed.reshape(len(DECIDABLE_PAGES), -1).sum(axis=1)
    return dict(zip(DECIDABLE_PAGES, pixel_counts > 30, strict=True))


def test_text_is_visible_exactly_where_chromium_draws_it(is_seen_in_chromium):
    assert not [
        (page, result)
        for page, is_seen in is_seen_in_chromium.items()
        if (result := classify_probe(page)) != ("visible" if is_seen else "hidden")
    ]


@pytest.mark.parametrize("page", UNDECIDABLE_PAGES, ids=lambda page: page[:90])
def test_text_whose_visibility_cannot_be_evaluated_is_doubtful(page):
    assert classify_probe(page) == "doubtful"


CSS_FRAGMENTS = st.sampled_from(
    """{ } ( ) [ ] : :: ; , & * > ~ | " \\ ! p .a #c @media @layer :not( :has( :nth-child( :lang( of
    color: background: font: transform: margin: line-height: opacity: --a: var(--a) rgb( oklch(
    color( scale( translate( linear-gradient( url( none 0 1e999 -1e999px 50% / !important""".split()  # noqa: SIM905
)


@settings(max_examples=150, deadline=None)
@given(st.lists(CSS_FRAGMENTS, max_size=14), st.sampled_from(["", " "]))
def test_no_css_loses_the_text(fragments, separator):
    css = separator.join(fragments)
    for page in with_sheet(f"{css} {{ color: red }}"), with_style(html.escape(css)):
        assert PROBE in read_markup(page).restore_spans()


def test_libraries_are_imported_only_for_a_text_that_needs_them():
    script = """if True:
        import sys
        from corater.text.markup import read_markup
        for text in "It\\u2019s 1 < 2 &amp; so on.", "<p>A <a href='x'>link</a>.</p>":
            read_markup(text)
            print(sorted({"cssselect2", "ftfy", "lxml", "tinycss2"} & sys.modules.keys()))"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n['lxml']\n"
