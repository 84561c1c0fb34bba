import csv

import pytest
from sklearn.datasets import load_iris

from bench.papers.__main__ import main


def test_a_row_of_table_1_is_rebuilt_from_a_folder(tmp_path):
    iris = load_iris(as_frame=True).frame
    iris.to_csv(tmp_path / "iris.csv", index=False)
    main(["table", "--quick", "--sets", "iris", "--data", str(tmp_path), "--out", str(tmp_path)])
    standard, improved = csv.DictReader((tmp_path / "table1.csv").read_text(encoding="utf-8").splitlines())
    assert int(standard["epochs"].replace(",", "")) > 2 * int(improved["epochs"].replace(",", ""))


def test_a_missing_file_is_named(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["probe", "--data", str(tmp_path), "--out", str(tmp_path)])
    assert "breast-cancer-wisconsin.csv" in capsys.readouterr().err
