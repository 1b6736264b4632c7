"""Tells PyInstaller where weald's hook is."""

import os


def hook_folders() -> list[str]:
    return [os.path.dirname(__file__)]
