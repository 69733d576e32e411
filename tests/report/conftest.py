import os
import re
import shutil
import subprocess

import pytest


@pytest.fixture
def drawn(tmp_path):
    """Opens a page in headless Chromium, and gives the markup of its figures."""
    browser = shutil.which("chromium") or pytest.skip("chromium is absent")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--virtual-time-budget=5000",
        f"--user-data-dir={tmp_path / 'profile'}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]

    def figures(page):
        page.write(tmp_path / "page.html")
        command = [browser, *flags, "--dump-dom", (tmp_path / "page.html").as_uri()]
        dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
        return re.findall(r"<figure>.*?</figure>", dom, re.DOTALL)

    return figures
