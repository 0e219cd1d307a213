"""What is measured. To add a measure, subclass `Measure` and list it here."""

from bench.measures.base import Measure
from bench.measures.calls import SingleCalls
from bench.measures.files import FileThroughput
from bench.measures.images import Import, InImage, SharedImage
from bench.measures.jobs import Jobs, StartUp
from bench.measures.listing import Listing
from bench.measures.memory import IdleMemory
from bench.measures.network import Loopback, Relayed
from bench.measures.project import Project, ProjectWriteThrough, Unseen, UnseenWriteThrough
from bench.measures.review import AddedFiles, HardCases, ModifiedFiles
from bench.measures.scaling import Scaling, StatScaling
from bench.measures.sdk import SdkCalls
from bench.measures.snapshots import Restore, Snapshot, SnapshotOfMade, SnapshotOfStopped
from bench.measures.trees import TreeSearch, TreeWalk

MEASURES: tuple[type[Measure], ...] = (
    *(Jobs, Project, ProjectWriteThrough, Unseen, UnseenWriteThrough),
    *(StartUp, SingleCalls, FileThroughput, Loopback, Relayed),
    *(Scaling, StatScaling, TreeWalk, TreeSearch, Listing, IdleMemory, SdkCalls),
    *(Snapshot, SnapshotOfMade, SnapshotOfStopped, Restore),
    *(AddedFiles, ModifiedFiles, HardCases),
    *(Import, InImage, SharedImage),
)
