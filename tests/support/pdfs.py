"""Builds small PDF files from the operators that draw their pages."""

import zlib


def draw_lines(*texts, top=720, left=72, spacing=14, size=12):
    """Return operators that draw `texts` as lines of Courier, whose characters are 0.6 `size` wide.

    The first line starts at `left` and `top`, and lines are `spacing` apart. A tab indents a line.
    """
    operators = []
    for index, text in enumerate(texts):
        if text:
            x, y = left + 36 * text.count("\t"), top - spacing * index
            operators.append(f"BT /F {size} Tf {x} {y} Td ({text.strip()}) Tj ET ")
    return " ".join(operators)


def build_pdf(*pages, annotations="", rotation=0, glyph_names=""):
    """Return a PDF with one page per string of operators in `pages`.

    Each page has `annotations` and `rotation`. `glyph_names` overrides the font's encoding.
    """
    encoding = f"/Encoding << /Differences [{glyph_names}] >>" if glyph_names else ""
    font = f"/Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Courier {encoding} >> >>"
    page_references = " ".join(f"{3 + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{page_references}] /Count {len(pages)} >>".encode(),
    ]
    for page in pages:
        stream = zlib.compress(page.encode("latin-1"))
        objects += [
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Resources << {font} >> "
            f"/Rotate {rotation} /Annots [{annotations}] "
            f"/Contents {len(objects) + 2} 0 R >>".encode(),
            b"<< /Length %d /Filter /FlateDecode >> stream\n%b\nendstream" % (len(stream), stream),
        ]
    body, xref_table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, content in enumerate(objects, 1):
        xref_table += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%b\nendobj\n" % (number, content)
    trailer = b"trailer << /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n"
    return body + xref_table + trailer % (len(objects) + 1, len(body))
