//! Named call stacks, stored as a tree so that common callers are stored once.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Index;
use super::process::base_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FrameKind {
    Function,
    /// A function that the compiler inlined into the frame above it.
    Inlined,
    /// Code without a name. The frame's name is its module, offset and build id.
    Unnamed,
    /// Memory that has no call stack, such as `[allocator slack]`.
    Label,
    /// The root of a stack that could not be unwound further. The name gives the cause.
    Cut,
    /// What the memory is, below the call behind it: a mapped file, or a copy on write.
    File,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub kind: FrameKind,
    pub name: Arc<str>,
    /// For Python from 3.11 on: the classes and functions that it is defined in, with dots between them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<Arc<str>>,
    /// The path of the source file, and the line.
    pub source: Option<(Arc<str>, u32)>,
    /// The path of the program or library.
    pub module: Option<Arc<str>>,
}

impl Frame {
    pub fn bare(kind: FrameKind, name: impl Into<Arc<str>>) -> Self {
        Self { kind, name: name.into(), scope: None, source: None, module: None }
    }

    /// Code from a JIT that has no name.
    pub fn generated() -> Self {
        Self::bare(FrameKind::Unnamed, "[generated code]")
    }

    pub fn is_generated(&self) -> bool {
        self.kind == FrameKind::Unnamed && self.module.is_none()
    }

    pub fn is_interpreted(&self) -> bool {
        self.source.is_some() && self.module.is_none()
    }

    /// For a Python frame: its folders, its module, its classes and its name, with dots between them.
    pub fn qualified_name(&self) -> Option<String> {
        let (path, _) = self.source.as_ref().filter(|_| self.is_interpreted())?;
        let module = path.strip_suffix("/__init__.py").or(path.strip_suffix(".py")).unwrap_or(path);
        let scope = self.scope.iter().flat_map(|scope| scope.split('.'));
        let parts = module.split('/').chain(scope).filter(|part| !matches!(*part, "" | "." | "<locals>"));
        Some(Vec::from_iter(parts.chain([&*self.name])).join("."))
    }
}

/// `function (file.c:12)`
impl fmt::Display for Frame {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.source {
            Some((file, line)) => write!(formatter, "{} ({}:{line})", self.name, base_name(file)),
            None => formatter.write_str(&self.name),
        }
    }
}

/// A call stack: an index into [`CallTree::nodes`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub u32);

/// A caller, which always has a lower id, and an index into [`CallTree::frames`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Node(pub Option<NodeId>, pub u32);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CallTree {
    pub frames: Vec<Frame>,
    pub nodes: Vec<Node>,
}

impl CallTree {
    pub fn caller(&self, node: NodeId) -> Option<NodeId> {
        self.nodes[node.0 as usize].0
    }

    /// A stack that ends in this frame, which the tree does not have yet.
    pub fn add(&mut self, caller: Option<NodeId>, frame: Frame) -> NodeId {
        self.nodes.push(Node(caller, self.frames.len() as u32));
        self.frames.push(frame);
        NodeId(self.nodes.len() as u32 - 1)
    }

    pub fn frame(&self, node: NodeId) -> &Frame {
        &self.frames[self.nodes[node.0 as usize].1 as usize]
    }

    /// The indices of a stack's frames, innermost first.
    pub fn frame_indices(&self, node: NodeId) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| self.caller(node)).map(|node| self.nodes[node.0 as usize].1 as usize)
    }

    /// A stack's frames, innermost first.
    pub fn stack(&self, node: NodeId) -> impl Iterator<Item = &Frame> {
        self.frame_indices(node).map(|index| &self.frames[index])
    }
}

/// Builds a tree in which equal frames and equal stacks are stored once.
#[derive(Default)]
pub struct CallTreeBuilder {
    tree: CallTree,
    frames: Index,
    nodes: Index,
}

impl CallTreeBuilder {
    pub fn tree(&self) -> &CallTree {
        &self.tree
    }

    /// The index of a frame, for [`Self::push_index`].
    pub fn intern(&mut self, frame: Frame) -> u32 {
        self.frames.intern(&mut self.tree.frames, frame)
    }

    pub fn push_index(&mut self, caller: Option<NodeId>, frame: u32) -> NodeId {
        NodeId(self.nodes.intern(&mut self.tree.nodes, Node(caller, frame)))
    }

    pub fn push(&mut self, caller: Option<NodeId>, frame: Frame) -> NodeId {
        let frame = self.intern(frame);
        self.push_index(caller, frame)
    }

    pub fn finish(self) -> CallTree {
        self.tree
    }
}
