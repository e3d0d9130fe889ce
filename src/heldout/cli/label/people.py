"""The steps that reach annotators: serve, push, status and pull."""

import signal
import sys
from argparse import Namespace

from heldout.cli.agree import reading_options
from heldout.cli.table_options import table_file
from heldout.errors import HeldoutError, InputError, plural
from heldout.labelling import Project
from heldout.labelling import serve as serving
from heldout.labelling.client import invitation
from heldout.labelling.server import login_file
from heldout.qrels.labels import label_studio, read_judgments, unlabelled
from heldout.qrels.labels.documents import is_labelling_folder
from heldout.qrels.labels.judgments import ANSWER, VOTE
from heldout.qrels.labels.pools import read_pool
from heldout.qrels.labels.spots import SPOT_CHECK, in_words
from heldout.qrels.labels.store import JUDGMENTS, add_to_store, pseudonym, stored


def serve(arguments: Namespace) -> None:
    # As Ctrl+C does, this unwinds the block below, which stops the server.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    print("Starting Label Studio. The first time, this takes a minute or two.", flush=True)
    with serving(arguments.port) as server:
        print(
            f"Label Studio is at {server.url}, for this machine only.\n"
            f"Annotators sign up at {invitation(server)}\n"
            f"The administrator's login is in {login_file()}\n"
            "Stop it with Ctrl+C. The labels are kept.",
            flush=True,
        )
        server.wait()
    raise HeldoutError(f"Label Studio stopped. Its log is in {login_file().parent}.")


def push(arguments: Namespace) -> None:
    task, pairs = unlabelled(arguments.folder), read_pool(arguments.folder)
    project = Project(arguments.folder, id=arguments.project)
    sent = project.push(task, pairs, arguments.scale, arguments.overlap, arguments.annotators)
    print(f"Sent {plural(sent, 'new task')}; {len(pairs) - sent:,} were there.")
    print(
        "Give each annotator their own link, and no other:"
        if arguments.project is None
        else "People who share this project can see each other's answers:"
    )
    for title, link in project.links.items():
        print(f"  {title}  {link}")


def status(arguments: Namespace) -> None:
    print(Project(arguments.folder, id=arguments.project).status())


def pull(arguments: Namespace) -> None:
    folder, options = arguments.folder, reading_options(arguments)
    path = folder / JUDGMENTS
    task = unlabelled(folder) if is_labelling_folder(folder) else None
    before, names = stored(folder), {}
    if arguments.files:
        if not (arguments.scale or arguments.config):
            options["scale"] = before.declared
        whose = arguments.annotator
        files = [table_file(file, arguments) for file in arguments.files]
        new = read_judgments(files, task=task, annotator=whose, into=folder, **options)
        if new.set_aside.empty:
            new.graded()
        added = add_to_store(path, new, task)
        names = {
            who: f"{name} ({who})" for name in new.annotators if (who := pseudonym(name)) != name
        }
    elif arguments.annotator:
        raise InputError("--annotator goes with --from. The server knows who gave each answer.")
    else:
        added = Project(folder, id=arguments.project).pull(task=task, **options)
    now = read_judgments(path, task=task)
    print(f"Added {plural(added, 'answer')}. {path} has {plural(len(now.votes), 'judgment')}.")
    # By serial number, which is the line of the file.
    fresh = now.votes[~now.votes["serial"].isin(before.votes["serial"])]
    again = fresh[ANSWER].merge(before.votes[ANSWER], on=VOTE)
    again = again[(again["checksum_x"] == again["checksum_y"]) | (again["checksum_y"] == "")]
    for who, count in fresh["annotator"].value_counts().sort_index().items():
        name = f"user {who}" if who.isdecimal() else names.get(who, who)
        replaced = int((again["annotator"] == who).sum())
        print(f"  {name}: {count - replaced:,} new, {replaced:,} replaced")
    if now.not_counted:
        print(f"Not counted: {now.left_out_in_words()}.")
    for notice in (*now.notices, *now.strays(named=True)):
        print(notice)
    if (folder / SPOT_CHECK).exists() and len(now.votes):
        built = label_studio(folder, task, min_agreement=None, single_annotator=True)
        print(*in_words(built), sep="\n")
