"""A frozen program needs the machine code, the report's templates and the version."""

from PyInstaller.utils.hooks import collect_data_files, copy_metadata

datas = collect_data_files("weald") + copy_metadata("weald")
