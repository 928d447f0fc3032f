"""How the members of a group relate."""

from coterie.core.catalogue import Catalogue
from coterie.methods.base import Method

METHODS: Catalogue[Method] = Catalogue(
    "method",
    Method,
    {
        "solo": "coterie.methods.solo:Solo",
        "peers": "coterie.methods.peers.method:Peers",
        "selfplay": "coterie.methods.selfplay.method:SelfPlay",
        "exploiter": "coterie.methods.exploiter:Exploiter",
        "allocate": "coterie.methods.allocate:Allocate",
        "diverse": "coterie.methods.diverse.method:Diverse",
        "controller": "coterie.methods.controller:Controller",
        "robust": "coterie.methods.robust.method:Robust",
    },
)
