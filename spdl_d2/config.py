"""The plugin's config keys. Each default is the best value known: that of the default recipe.

A new key also gets a line in runs/format1_values.py, and one in config_effects.py if only some
recipes use it.
"""

from detectron2.config import CfgNode

from .utils.cache import DEFAULT_LIMIT_GB

# For DINOv2-small's layers 5 to 12, a row each. sp_voc07.yaml learns them from tags alone and logs
# them; a small set may have too few images to learn its own.
# fmt: off
DINOV2_SMALL_HEAD_WEIGHTS = (
    -0.051, -0.147, 0.058, 0.078, 0.043, -0.021,
    -0.05, -0.017, -0.035, -0.122, -0.088, -0.037,
    0.076, -0.111, 0.121, 0.053, -0.006, -0.044,
    0.051, 0.084, 0.106, -0.037, 0.287, 0.002,
    0.028, 0.02, -0.191, -0.143, 0.056, 0.093,
    0.165, -0.247, 0.419, 0.165, -0.161, 0.244,
    -0.091, -0.066, -0.126, -0.321, 0.12, 0.153,
    0.109, 0.101, -0.233, 0.138, -0.114, 0.264,
)
# fmt: on


def add_spdl_config(cfg: CfgNode) -> None:
    """Add the keys under SPDL. None of Detectron2's own values changes."""
    spdl = cfg.SPDL = CfgNode()
    # How boxes are mined and selected: a name given to `register_protocol`.
    spdl.PROTOCOL = "relabel"
    # M, and the shares r_1 and r_M of the data that the first and last rounds take. The protocol
    # "relabel" takes every tag that is believed, and paces only the doubtful and unknown classes.
    spdl.ITERATIONS = 2
    spdl.FIRST_RATIO = 0.5
    spdl.LAST_RATIO = 0.9
    # Further rounds at r_M; 1 gives the paper's W5.
    spdl.EXTRA_ITERATIONS = 0
    # A round's length: this many passes over its set, but MIN_STEPS at least.
    spdl.EPOCHS = 1.5
    spdl.MIN_STEPS = 120
    # True makes flipped images samples in their own right, as in the paper.
    # False mines each image once, and flips it at random in training.
    spdl.MIRRORED_MEMBERS = False
    # Use a fixed random subset of this many images; 0 uses all.
    spdl.TRAIN_SUBSET = 0
    spdl.TEST_SUBSET = 0
    # Images keep their shape and are resized to about this many cells of the feature map.
    # With 0, INPUT.MIN_SIZE_TEST and INPUT.MAX_SIZE_TEST decide, in training too.
    spdl.PATCHES = 600
    # The value that is white in images of more than 8 bits, such as 4095 for a 12-bit camera.
    # -1 stretches each such image over its own values, which suits temperatures.
    # With 0 it is found from the training images.
    spdl.WHITE_LEVEL = 0.0
    # "auto" is bfloat16 where the hardware has it, else "float32".
    spdl.PRECISION = "auto"
    # At this size the shared cache evicts what was least recently used. 0 does without it, and a
    # negative value is no limit.
    spdl.CACHE_LIMIT_GB = DEFAULT_LIMIT_GB
    # False scores only the final network, which saves a pass over all images in every round.
    spdl.SCORE_EVERY_STAGE = True
    # Images with verified boxes are repeated until they are this share of each pass.
    spdl.VERIFIED_SHARE = 0.5
    # A set with negatives keeps some images from training, and their scores set the thresholds.
    spdl.HOLD_OUT = True

    spdl.EVIDENCE = CfgNode()
    # Weigh each image's tags against the other images: for the audit, and to settle unknowns.
    spdl.EVIDENCE.ENABLED = True
    # Training then leaves out the tags that it cannot believe, and makes up for missing ones.
    spdl.EVIDENCE.OVERRULE = True

    spdl.CONTINUE = CfgNode()
    # Start from this finished run's weights and labels, as `spdl train --from` does.
    spdl.CONTINUE.RUN = ""
    # Which of its models; -1 is the current one.
    spdl.CONTINUE.MODEL = -1
    # Every phase then takes this share of its usual steps.
    spdl.CONTINUE.LENGTH = 0.6
    # Seed a class anew where given boxes contradict that run's labels of it.
    spdl.CONTINUE.RESEED = True

    spdl.TILES = CfgNode()
    # The backbone sees an input of more patches than this in tiles. 0 never does.
    spdl.TILES.PATCHES = 700
    # Where the objects turn out to be small, SPDL.PATCHES is raised, up to this. 0 never does.
    spdl.TILES.MAX_IMAGE_PATCHES = 5400

    # With MODEL.META_ARCHITECTURE "SpdlTwoStage".
    spdl.DENSE = CfgNode()
    # The dense head's width.
    spdl.DENSE.CHANNELS = 128
    # At least so many of its boxes in each view go on to the region head.
    spdl.DENSE.PROPOSALS = 200
    # So does every box that scores more than this, which a crowd needs. 1 turns that off.
    spdl.DENSE.CROWD_SCORE = 0.1
    # It reads a mix of DINOv2's middle and last layers, which doubles the cached features.
    # False, or another backbone, leaves it the one map of MODEL.ROI_HEADS.IN_FEATURES.
    spdl.DENSE.MIX_LAYERS = True
    # It trains on random crops of the features, which have this many cells on a side.
    spdl.DENSE.CROP_SIZE = 20
    # How much a place outside the model-labelled boxes counts as background of a tagged class.
    spdl.DENSE.TAGGED_BACKGROUND_WEIGHT = 0.4
    # Mining and detection look at small objects again, in up to this many enlarged windows of an
    # image. Each is a further pass of the backbone. Runs with tiles do without.
    spdl.DENSE.ZOOMS = 0
    # A window's box loses up to this share of its score if it is a piece of a larger detection.
    spdl.DENSE.PIECE_PENALTY = 0.5

    spdl.RELABEL = CfgNode()
    # With that protocol, a tag's further box is an object if it has this share of the best's score.
    spdl.RELABEL.OBJECT_SHARE = 0.65

    spdl.BACKBONE = CfgNode()
    # A model hub name, a folder, a file, or torchvision://NAME. Empty for random weights.
    spdl.BACKBONE.WEIGHTS = "facebook/dinov2-small"
    # A branch, tag or commit on the hub. Empty: a pinned one for the shipped models, else main.
    spdl.BACKBONE.REVISION = ""
    # The model's own config as JSON. It is read from WEIGHTS, and runs store it; leave it empty.
    spdl.BACKBONE.ARCHITECTURE = ""
    # A frozen backbone's features are computed once, into the cache.
    spdl.BACKBONE.FROZEN = True
    # With FROZEN False, so many of a transformer's last blocks learn. 0 trains all of it.
    spdl.BACKBONE.TRAINED_BLOCKS = 0
    # With FROZEN False, AdamW and Muon train the backbone at this share of the head's rate.
    spdl.BACKBONE.LR_FACTOR = 0.01
    # The sizes of a DINOv2 that comes without a config.json, or has random weights.
    spdl.BACKBONE.DINOV2_WIDTH = 384
    spdl.BACKBONE.DINOV2_DEPTH = 12
    # For build_spdl_convnet_backbone: alexnet, vgg16, resnet18 or resnet50.
    spdl.BACKBONE.CONVNET = "resnet18"

    spdl.FIRST_BOXES = CfgNode()
    # "class_maps", or "crops" for the paper's Eq. 4 (see CLASSIFIER).
    spdl.FIRST_BOXES.METHOD = "class_maps"
    # Training steps of the patch classifier. With EPOCHS above 0, a small set stops after so many
    # passes instead, at a rate that is higher to match.
    spdl.FIRST_BOXES.STEPS = 600
    spdl.FIRST_BOXES.EPOCHS = 20.0
    # The share of an image's patches that must show its tags at first; it narrows to 0.02.
    spdl.FIRST_BOXES.FIRST_SHARE = 0.3
    # Class maps are made again in zoomed views of up to so many patches, and their groups are
    # split; beside the object prior, only where they show whole objects. 0 does neither.
    spdl.FIRST_BOXES.ZOOM_PATCHES = 400
    # How much each of DINOv2's attention heads says about "same object". They are learnt from
    # the images if this is empty, or if it is the default and the backbone is another.
    spdl.FIRST_BOXES.HEAD_WEIGHTS = list(DINOV2_SMALL_HEAD_WEIGHTS)

    # With MODEL.META_ARCHITECTURE "SpdlTwoStage". docs/objects.md explains both.
    spdl.OBJECTS = CfgNode()
    # A prior, the negatives and given boxes offer candidates beside those of the class maps.
    # It needs DINOv2-small and SPDL.DENSE.MIX_LAYERS.
    spdl.OBJECTS.PRIOR = True
    # Pairs of a class and "part" or "whole", where the run should not decide that itself.
    spdl.OBJECTS.EXTENTS = []
    # The numbers, from 0, of classes whose images are never flipped, such as a "turn left" sign.
    # With PRIOR, a run adds those that it finds to look different in a mirror.
    spdl.OBJECTS.HANDED = []
    spdl.EDGES = CfgNode()
    # How often a small network moves each box's sides onto edges in the pixels. 0 never does.
    spdl.EDGES.PASSES = 2
    # The most steps for which it is tuned on given boxes. A few boxes take fewer.
    spdl.EDGES.TUNING_STEPS = 300

    spdl.MASKS = CfgNode()
    # SAM 2, which was trained on masks, offers and tightens seed boxes, and gives the labels masks.
    spdl.MASKS.ENABLED = False
    # A model hub name or a folder. `predict --masks` uses it too.
    spdl.MASKS.WEIGHTS = "facebook/sam2.1-hiera-tiny"
    # Images are resized to a square of this side for it, a multiple of 32.
    spdl.MASKS.INPUT_SIZE = 512
    # The most points that prompt it in one image. A crowd needs one for each object at least.
    spdl.MASKS.POINTS = 48

    spdl.CLASSIFIER = CfgNode()
    # The 2C loss of h^P; False is the softmax of h^I.
    spdl.CLASSIFIER.MULTI_LABEL = True
    # The sets whose tags it learns from; empty means the training set.
    spdl.CLASSIFIER.DATASETS = ()
    # Pairs of its class and the detector's, where their names differ.
    spdl.CLASSIFIER.CLASS_MAP = []
    spdl.CLASSIFIER.STEPS = 10000
    spdl.CLASSIFIER.BATCH = 32
    spdl.CLASSIFIER.LR = 0.001
    # Eq. 4 warps this many of the best proposals to this size. With size 0, SpdlPretrainedHead
    # pools them from the frozen backbone's cached map instead, which is many times faster.
    spdl.CLASSIFIER.PROPOSALS = 2000
    spdl.CLASSIFIER.CROP_SIZE = 227

    spdl.INIT = CfgNode()
    # Init's length, as for a round. EPOCHS 0 makes it a fixed number of steps.
    spdl.INIT.EPOCHS = 4.0
    spdl.INIT.MIN_STEPS = 200
    # Pairs of a class and a number: Init keeps that class in so many top-scoring images only.
    spdl.INIT.CLASS_CAPS = []
    # Take the seed boxes and W0 from this run folder instead of making them. It has the same
    # training set, or the whole of which TRAIN_SUBSET takes a part.
    spdl.INIT.FROM_RUN = ""
    # With FROM_RUN, True takes only the seed boxes and trains W0 anew, so the networks may differ.
    spdl.INIT.RETRAIN = False

    spdl.SOLVER = CfgNode()
    # "adamw": a fresh AdamW with a cosine schedule in each round.
    # "muon": the same, but with Muon for the hidden layers' matrices.
    # "sgd": the paper's; one optimiser throughout, whose rate falls once, after round 1.
    spdl.SOLVER.NAME = "muon"
    # SOLVER.BASE_LR is multiplied by this after Init, or with "sgd" after round 1.
    spdl.SOLVER.LR_FACTOR = 0.66
    # Leave the classes that a round's set lacks out of its softmax. Otherwise a small head
    # unlearns them, and they never win an image again.
    spdl.SOLVER.SPARE_DROPPED_CLASSES = False
    # Above 0, those classes, and an image's tags that got no box, are spared too. A loss of this
    # weight holds them to the last round's scores, while the layers under them move.
    # For the small detector, it weighs the loss towards its teacher's features.
    spdl.SOLVER.DISTILL_WEIGHT = 0.0

    spdl.SAMPLING = CfgNode()
    # Background RoIs overlap an object by this much at least; Fast R-CNN has 0.1.
    spdl.SAMPLING.BACKGROUND_MIN_IOU = 0.0
    # How many times likelier a background RoI is drawn if it has IoU over 0.1 with an object.
    spdl.SAMPLING.NEAR_MISS_WEIGHT = 9.0

    spdl.TEST = CfgNode()
    # False detects the proposals themselves.
    spdl.TEST.REGRESSION = True
    # Score this many best regions again, flipped and at their regressed boxes.
    spdl.TEST.SECOND_LOOK = 200
    # A detection becomes the weighted mean of the boxes that overlap it by more; 0 is off.
    spdl.TEST.VOTE_IOU = 0.6

    # With MODEL.META_ARCHITECTURE "SpdlDisc". Each of the SPDL.ITERATIONS rounds trains both nets.
    spdl.DISC = CfgNode()
    spdl.DISC.SAMPLES = 5
    spdl.DISC.GAMMA = 0.5
    spdl.DISC.BOX_WEIGHT = 3.0
    # The step of loss-augmented inference, and the starting spread of the noise channel's weights.
    spdl.DISC.EPSILON = 1.0
    spdl.DISC.NOISE = 4.0
    # The conditional net's phase, in passes over the set; the prediction net's is SPDL.EPOCHS.
    spdl.DISC.CONDITIONAL_EPOCHS = 0.1
    # The prediction net's best regions among which the conditional net samples.
    spdl.DISC.CANDIDATES = 48
    # A sampled box becomes a pseudo-box if it scores this much and survives NMS.
    spdl.DISC.MIN_SCORE = 0.2
    # Move pseudo-boxes onto the seed boxes that they overlap, which keeps them from drifting,
    # and keep the other seed boxes out of the background.
    spdl.DISC.SNAP = True
    # The "PW" ablations: drop that net's self-diversity, and the conditional net's noise.
    spdl.DISC.POINTWISE_CONDITIONAL = False
    spdl.DISC.POINTWISE_PREDICTION = False
