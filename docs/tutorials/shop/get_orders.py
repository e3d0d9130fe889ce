from io import BytesIO
from pathlib import Path
from urllib.request import urlopen
from zipfile import ZipFile

import pandas as pd

URL = "https://archive.ics.uci.edu/static/public/352/online+retail.zip"

workbook = ZipFile(BytesIO(urlopen(URL).read())).read("Online Retail.xlsx")
Path("data").mkdir(exist_ok=True)
pd.read_excel(BytesIO(workbook), engine="calamine").to_csv("data/orders.csv", index=False)
