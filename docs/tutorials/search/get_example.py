"""Writes documents/, questions.csv and answers.csv from a clone of chunking_evaluation."""

import json
import shutil
import sys
from pathlib import Path

import pandas as pd

DOCUMENTS = ["chatlogs", "state_of_the_union", "wikitexts"]

source = Path(sys.argv[1], "chunking_evaluation/evaluation_framework/general_evaluation_data")
Path("documents").mkdir(exist_ok=True)
for name in DOCUMENTS:
    shutil.copy(source / "corpora" / f"{name}.md", "documents")

table = pd.read_csv(source / "questions_df.csv").query("corpus_id in @DOCUMENTS")
questions, answers = [], []
for number, row in enumerate(table.itertuples(), 1):
    questions.append({"id": f"q{number}", "text": row.question})
    text = Path("documents", f"{row.corpus_id}.md").read_text("utf-8")
    quotes = [passage["content"] for passage in json.loads(row.references)]
    answers += [(f"q{number}", row.corpus_id, q) for q in quotes if text.count(q) == 1]

pd.DataFrame(questions).to_csv("questions.csv", index=False)
pd.DataFrame(answers, columns=["query_id", "item_id", "quote"]).to_csv("answers.csv", index=False)
