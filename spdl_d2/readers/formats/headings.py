"""What the heading of a table's column says about the column."""

import re

_TAG_WORD = r"(tag|label|class|classe|category|categorie|keyword)"
# Each is a list of tiers, of which an earlier one wins. They apply to `plain` headings.
IMAGE_HEADINGS = (
    r"(image|img|picture|photo)?(file)?(name|path)?s?(?<!^name)(?<!^names)(?<!^s)",
    r"(image|img|picture|photo|file)(id|index|url)|(full|relative|rel)path|url",
    r"name|id|(video|clip)(file)?(name|path|id)?",
)
TAG_HEADINGS = (
    rf"{_TAG_WORD}(name)?s?",
    r"species(name)?|objects?|choices?|targets?|annotations?|findings?(labels?)?"
    rf"|(common|scientific)name|(image|primary|main){_TAG_WORD}s?",
    rf"{_TAG_WORD}(id|index|idx)s?",
)
SPECIES_HEADING = r"(species(name)?|(common|scientific)name)\d*"
FOLDER_HEADING = r"(image|img|file|sub|relative|rel)?(folder|dir|directory|path)(name|path)?"
PRESENCE_HEADING = r"confidence|conf|probability|prob|present|presence|count"
SPLIT_HEADING = r"(data|dataset|image)?(split|subset|partition)(name)?|set"

# A heading with one of these words, such as "human verified", is never a class.
_REVIEW = """
    reviewed review verified approved validated confirmed labeled labelled annotated flagged qc qa
"""
# Nor is a heading that is one of these words.
_BOOKKEEPING = """
    checked accepted done complete completed processed deleted delete deleteflag exclude excluded
    include included ignore ignored skipped keep use used usable favorite favourite starred
    selected uncertain unsure difficult truncated occluded iscrowd groupof depiction inside blurry
    blurred corrupt corrupted duplicate augmented flipped rotated synthetic daytime nighttime ok
    valid val validation test testing training split subset partition kfold batch
    width height depth channels xmin ymin xmax ymax x1 y1 x2 y2 area bbox size filesize
    bytes resolution dpi iso exposure brightness sharpness orientation rotation
    confidence conf score probability prob rating quality status version priority
    count total sum num number no nr idx rownum rank uuid guid hash md5 sha1 sha256
    time datetime timestamp year month day hour minute week season created updated modified
    latitude longitude lat lon lng gps elevation altitude temperature temp
    age sex gender followup modality projection frontal ap
    location site deployment sequence seq session source origin dataset
    copyright author photographer annotator labeler labeller reviewer observer user
    notes comment comments remark remarks description caption url directory
    dir filename filepath format extension prediction predicted pred
"""
# These also name things. With only yes and no under them they are classes,
_THING_IF_FLAGS = "id index present date name"
# and for these, even that does not tell.
_UNCLEAR_IF_FLAGS = """
    presence camera cam frame station flag file image photo picture set event trap plot patient
    subject position view weather title video project by at crowd night flash blur fold link stars
    path folder note license licence row order skip long x y w h n
"""
_REVIEW_WORDS = frozenset(_REVIEW.split())
_NEVER_CLASSES = _REVIEW_WORDS | frozenset(_BOOKKEEPING.split())
UNCLEAR_IF_FLAGS = frozenset(_UNCLEAR_IF_FLAGS.split())
SOMETIMES_CLASSES = UNCLEAR_IF_FLAGS | frozenset(_THING_IF_FLAGS.split())
_SUGGESTS_TAGS = re.compile(rf"{_TAG_WORD}(es|s)?|species")
_ANOTHER_OPINION = {"prediction", "predicted", "pred", "old", "previous", "original", "folder"}


def plain(heading: str) -> str:
    """In lower case, with only its letters and digits."""
    return re.sub(r"[\W_]", "", heading.casefold())


def fits(heading: str, pattern: str) -> bool:
    return bool(plain(heading) and re.fullmatch(pattern, plain(heading)))


def words(heading: str) -> list[str]:
    """'PatientID', 'patient_id' and 'Patient ID (2)' all give patient and id."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    return re.findall(r"[^\W\d_]+", spaced.casefold())


def unnamed(position: int) -> str:
    """The name by which messages and flags refer to a column with no heading."""
    return f"column {position + 1}"


def is_unnamed(heading: str) -> bool:
    """pandas calls such a column "Unnamed: 0", and R calls it "X" or "...1"."""
    return bool(re.fullmatch(r"column\d+|unnamed\d*|", plain(heading)) or heading[:3] == "...")


def is_bookkeeping(heading: str) -> bool:
    """Whether the whole heading, such as "is_valid" or "Follow-up #", is never a class."""
    found = [word for word in words(heading) if word not in ("is", "was")]
    if is_unnamed(heading) or not _REVIEW_WORDS.isdisjoint(found):
        return True
    return "".join(found) in _NEVER_CLASSES or plain(heading) in _NEVER_CLASSES


def mentions_bookkeeping(heading: str, *, last_word: bool = False) -> bool:
    """Whether any of its words is bookkeeping; or its last, as in "image width" or "site id"."""
    found = words(heading)[-1:] if last_word else words(heading)
    return is_bookkeeping(heading) or not (_NEVER_CLASSES | SOMETIMES_CLASSES).isdisjoint(found)


def suggests_tags(heading: str) -> bool:
    """As "other_label" does, while "label source", "label id" and "age class" do not."""
    found = words(heading)
    if not _NEVER_CLASSES.isdisjoint(found) or found[-1:] in (["id"], ["by"], ["at"], ["date"]):
        return False
    return any(map(_SUGGESTS_TAGS.fullmatch, found)) or fits(heading, TAG_HEADINGS[1])


def is_another_opinion(heading: str) -> bool:
    return not _ANOTHER_OPINION.isdisjoint(words(heading))
