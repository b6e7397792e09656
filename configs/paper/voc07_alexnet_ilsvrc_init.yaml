# Tables 2, 3 and 4, from h^I cut down to VOC's classes. Never run at full size.
_BASE_: voc07_alexnet.yaml
SPDL:
  CLASSIFIER:
    MULTI_LABEL: False
    DATASETS: [spdl_ilsvrc_2013_train]
    STEPS: 50000
    CLASS_MAP:  # Footnote 2. The other classes have the same name in both sets.
      - [airplane, aeroplane]
      - [watercraft, boat]
      - [wine bottle, bottle]
      - [domestic cat, cat]
      - [cattle, cow]
      - [table, diningtable]
      - [motorcycle, motorbike]
      - [flower pot, pottedplant]
      - [tv or monitor, tvmonitor]
OUTPUT_DIR: output/paper/voc07_alexnet_ilsvrc_init
