import zipfile

METADATA = {
    "METADATA": "Metadata-Version: 2.1\nName: squares\nVersion: 1.0\n",
    "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "entry_points.txt": "[console_scripts]\nsquares = squares:main\n",
    "RECORD": "squares.py,,\n",
}

with zipfile.ZipFile("squares-1.0-py3-none-any.whl", "w") as wheel:
    wheel.write("source/squares.py", "squares.py")
    for name, text in METADATA.items():
        wheel.writestr(f"squares-1.0.dist-info/{name}", text)
