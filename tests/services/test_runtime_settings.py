"""The settings of corater's own processes."""

import subprocess
import sys

SCRIPT = """
import sys
from corater_services.runtime_settings import configure_scoring_process
configure_scoring_process()
from scipy.sparse import csr_array
csr_array([[1.0]]) @ csr_array([[1.0]])
print("numpy.f2py" in sys.modules, sys.get_lazy_imports(), sys.get_lazy_imports_filter())
from scipy.sparse.linalg import norm
print(norm(csr_array([[3.0, 4.0]])))
"""


def test_a_scoring_process_defers_scipys_array_api_layer_and_leaves_scipy_usable():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    assert output.splitlines() == ["False normal None", "5.0"]
