// A label is a class's name or, for a model of tags, a JSON array of them.

import { name } from "./dom.js";

let isMultilabel = false;

export const noteSpec = (spec) => (isMultilabel = Boolean(spec?.multilabel));
export const hasTags = () => isMultilabel;
export const noun = () => (isMultilabel ? "tag" : "class");
export const nouns = () => (isMultilabel ? "tags" : "classes");
export const capital = (word) => word[0].toUpperCase() + word.slice(1);
export const partsOf = (label) => (!label ? [] : isMultilabel ? JSON.parse(label) : [label]);
export const listed = (names) => (names.length ? names.map((each, place) => [place > 0 && ", ", name(each)]) : "no tags");
export const said = (label) => listed(partsOf(label));
