"""Extract the text of PDFs in a child process, which limits PDFium and isolates its crashes."""

from collections.abc import Callable
from typing import Self

from corater.child_process import ChildDiedError, ChildProcess
from corater.documents.errors import UnreadableDocumentError
from corater.documents.pdf_repair import repair_words
from corater.errors import CoraterError
from corater.schema.source_text import SourceText, TextRun
lazy from corater.documents.pdf_text import extract_pdf_runs

TIMEOUT_SECONDS = 30
"""The time limit for extracting the text of one PDF."""
MAX_MEMORY_BYTES = 2**30


class PdfReader:
    """A context manager that starts a child process for the first PDF, and again if it dies."""

    def __init__(self) -> None:
        self._process: ChildProcess[bytes, list[TextRun]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Kill the child process, if there is one."""
        if self._process:
            self._process.kill()

    def extract_text(self, data: bytes) -> SourceText:
        """Return the visible text of the PDF file `data`, with the spans that are set aside.

        Raises:
            UnreadableDocumentError: The file is damaged, has no usable text or exceeds a limit.
            CoraterError: The child process cannot start.
        """
        process = self._ensure_process()
        try:
            runs = process.call(data, timeout_seconds=TIMEOUT_SECONDS)
        except ChildDiedError:
            raise UnreadableDocumentError(
                "is damaged, or is over the limits of time and memory for a PDF."
            ) from None
        return SourceText.from_runs(repair_words(runs))

    def _ensure_process(self) -> ChildProcess[bytes, list[TextRun]]:
        if self._process and self._process.is_alive:
            return self._process
        self.close()
        self._process = ChildProcess(
            _import_extractor,
            forwarded_errors=(UnreadableDocumentError,),
            environment={"OPENBLAS_NUM_THREADS": "1"},  # each thread's memory counts to the limit
            max_memory_bytes=MAX_MEMORY_BYTES,
            discard_stderr=True,
        )
        try:
            self._process.wait_until_ready()
        except ChildDiedError:
            raise CoraterError("The PDF reader did not start. Install corater again.") from None
        return self._process


def _import_extractor() -> Callable[[bytes], list[TextRun]]:
    """Import and return `extract_pdf_runs`. Only the child process calls this, and loads PDFium."""
    return extract_pdf_runs
