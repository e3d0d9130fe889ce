"""Other libraries' models as rankers. Each library is imported only when its ranker is fitted."""
