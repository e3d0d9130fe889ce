import pandas as pd

parse_time = pd.Timestamp
