"""The names of a model's files and folders."""

RUN, CONFIG, SETTINGS = "run.json", "config.yaml", "resolved_settings.json"
CHECKPOINT, INIT_MODEL, FINAL_MODEL = "checkpoint.pth", "model_W0.pth", "model_final.pth"
FIRST_BOXES, CLASSIFIER, EXTENTS = "first_boxes.pth", "classifier.pth", "extents.json"
RESULTS, CLASSES, IMAGES = "results.json", "classes.json", "pictures.json"
LABELS, SAMPLES, METRICS, REPORT = "labels.json", "samples.json", "metrics.json", "report.html"
TRAINED_ON, TOP_BOXES, EVALUATIONS = "pseudo_boxes", "top_boxes", "evaluations"
HELD_OUT, STATED_TAGS, RETRAINED = "validation.json", "stated_tags.json", "retrained"
EVIDENCE, TAG_AUDIT, UNSEEN = "tag_evidence.pth", "tag_audit.csv", "unseen.json"
CORRECTIONS, REVIEW_NOTES, CURRENT = "corrections.json", "review.json", "current.json"
VIDEO_FRAMES = "video_frames"  # Holds a folder for each video, named by its content.
ANSWERS = "answers.json"
EARLIER = "earlier"  # Holds the runs that were set aside, by number.

# What a training writes as it goes, and can write again.
WORKING_FILES = (
    *(CONFIG, RUN, SETTINGS, CHECKPOINT, INIT_MODEL, FIRST_BOXES, CLASSIFIER, EXTENTS),
    *(EVIDENCE, RESULTS, METRICS, TRAINED_ON, TOP_BOXES),
)
# What its end leaves, and what people add. None of it is ever deleted.
LASTING_FILES = (
    *(FINAL_MODEL, LABELS, SAMPLES, CLASSES, IMAGES, HELD_OUT, STATED_TAGS, TAG_AUDIT, UNSEEN),
    *(REPORT, EVALUATIONS, ANSWERS, CORRECTIONS, REVIEW_NOTES, CURRENT, RETRAINED),
)
