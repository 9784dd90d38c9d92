"""Serving a guided tree does not load scikit-learn, which is large and slow to import."""

import subprocess
import sys

from graftwood.cli.work.demo_table import EXAMPLE, demo_csv

# A process of its own, since the shared server may have previewed another test's `grow`.
SERVER = f"""
import sys
from contextlib import closing
from pathlib import Path

from graftwood.settings import Settings
from graftwood.web.app import create_app

home, name = sys.argv[1:]
app = create_app(Settings(Path(home), admin_key="secret", spool=Path(home, name)))
with closing(app.extensions["graftwood"]):
    client, page = app.test_client(), f"/models/{{name}}/versions/1"
    client.environ_base["HTTP_AUTHORIZATION"] = "Bearer secret"
    version, rows = f"/api/v1{{page}}", [{EXAMPLE}] * 2
    for path, body in [
        (f"/api/v1/models/{{name}}/predict", {{"rows": rows, "explain": True, "reasons": 2}}),
        (f"{{version}}/edit/preview", {{"edits": [{{"op": "prune", "node": 0}}]}}),
        (f"{{version}}/nodes/0/split", None),
        (f"{{version}}/pruning/path", None),
        (f"{{version}}/pruning/preview?max_leaves=3", None),
        (f"{{version}}/export?format=report", None),
        (page, None),
        (f"{{page}}/slider", None),
    ]:
        answer = client.post(path, json=body) if body else client.get(path)
        assert answer.status_code == 200, (path, answer.text)
        assert "sklearn" not in sys.modules, path
"""


def test_a_server_uses_a_guided_tree_without_scikit_learn(service, admin, new_name):
    dataset = admin.upload(file=("loans.csv", demo_csv()))
    version = admin.train(new_name, dataset, growth={"algorithm": "compact"})
    assert admin.call("GET", version)["options"]["growth"]["guided"]
    home = service.environment["GRAFTWOOD_HOME"]
    subprocess.run([sys.executable, "-c", SERVER, home, new_name], check=True)
