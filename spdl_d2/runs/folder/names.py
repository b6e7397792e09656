"""The names of a model's files and folders."""

RUN, CONFIG, SETTINGS = "run.json", "config.yaml", "resolved_settings.json"
CHECKPOINT, INIT_MODEL, FINAL_MODEL = "checkpoint.pth", "model_W0.pth", "model_final.pth"
FIRST_BOXES, CLASSIFIER = "first_boxes.pth", "classifier.pth"
RESULTS, CLASSES, IMAGES = "results.json", "classes.json", "pictures.json"
LABELS, SAMPLES, METRICS, REPORT = "labels.json", "samples.json", "metrics.json", "report.html"
TRAINED_ON, TOP_BOXES, EVALUATIONS = "pseudo_boxes", "top_boxes", "evaluations"
HELD_OUT, STATED_TAGS, RETRAINED = "validation.json", "stated_tags.json", "retrained"
OUTPUTS = (
    *(FINAL_MODEL, INIT_MODEL, CHECKPOINT, FIRST_BOXES, SETTINGS, RESULTS, METRICS),
    *(LABELS, SAMPLES, CLASSES, IMAGES, REPORT, HELD_OUT, STATED_TAGS),
)
