// A text matches if it has all the words itself. Case and accents do not count.
const fold = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
// These scripts put no spaces between words.
const UNSPACED = /^[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;

class Search {
  constructor(typed) {
    const words = fold(typed).match(/[\p{L}\p{N}]+/gu) ?? fold(typed).match(/\S+/g) ?? [];
    this.empty = !words.length;
    // A word may be the start of a longer one, as while typing. A number must be whole: 3 is not in 1993 or 300.
    this.patterns = words.map((word) => new RegExp(
      (UNSPACED.test(word) || !/^[\p{L}\p{N}]/u.test(word) ? "" : "(?<![\\p{L}\\p{N}])")
      + word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&") + (/\d$/.test(word) ? "(?!\\d)" : ""), "gu"));
  }

  finds(text) {
    if (this.empty || !text) return false;
    const folded = fold(text);
    return this.patterns.every((pattern) => folded.search(pattern) >= 0);
  }

  /** The text as nodes, with the words marked if it matches. */
  marked(text) {
    if (!this.finds(text)) return text;
    const letters = [...text];
    const origins = letters.flatMap((letter, n) => Array(fold(letter).length).fill(n));
    const folded = letters.map(fold).join("");
    const hit = new Set(this.patterns.flatMap((pattern) =>
      [...folded.matchAll(pattern)].flatMap((match) => origins.slice(match.index, match.index + match[0].length))));
    let run = 0;
    const runs = d3.group(letters.keys(), (n) => (n && hit.has(n) !== hit.has(n - 1) ? ++run : run));
    return [...runs.values()].map((places) => {
      const piece = places.map((n) => letters[n]).join("");
      return hit.has(places[0]) ? make("mark", {}, piece) : piece;
    });
  }
}
