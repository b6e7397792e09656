"""XML as text."""

import re
import xml.etree.ElementTree as ET

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def xml_text(root: ET.Element) -> str:
    """Indented, and without the control characters that XML cannot hold even when escaped."""
    ET.indent(root)
    return _NOT_XML.sub("\ufffd", ET.tostring(root, encoding="unicode")) + "\n"
