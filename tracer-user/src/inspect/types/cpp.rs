//! C++ classes with virtual functions. Their objects start with a pointer into a vtable, just after its `type_info`.

use super::Kind;
use crate::event::Address;
use crate::inspect::memory::Memory;
use crate::symbolize::helper::demangle;

pub fn class(memory: &mut Memory, vtable: Address) -> Option<Kind> {
    let [offset_to_top, info, _] = memory.words(vtable - 16)?;
    if (offset_to_top, info) == (0, 0) {
        return Some(Kind::Vtable);
    }
    // A `type_info` is such an object too, of one of the ABI's classes.
    let of_info = memory.pointer(Some(info).filter(|_| offset_to_top == 0)?)?;
    let its_info = memory.pointer(of_info - 8)?;
    name(memory, its_info).filter(|name| name.starts_with("N10__cxxabiv1"))?;
    Some(Kind::Cpp { mangled: name(memory, info)? })
}

fn name(memory: &mut Memory, info: Address) -> Option<String> {
    let field = Some(info).filter(|&info| memory.is_in_module(info))? + 8;
    let at = memory.word(field).filter(|&at| memory.is_in_module(at))?;
    // A star marks a class that is local to its file.
    Some(memory.string(at)?.trim_start_matches('*').to_owned())
}

/// `make_shared` puts an object into the block that counts its references, which then goes by that object's class.
pub fn readable(mangled: &str) -> Option<String> {
    const SHARED: [&str; 2] = ["std::_Sp_counted_ptr_inplace<", "std::__1::__shared_ptr_emplace<"];
    let whole = demangle::readable(&format!("_ZTS{mangled}"));
    let name = whole.strip_prefix("typeinfo name for ")?;
    Some(SHARED.iter().find_map(|start| first_argument(name.strip_prefix(start)?)).unwrap_or(name).to_owned())
}

fn first_argument(arguments: &str) -> Option<&str> {
    let mut depth = 0;
    let end = arguments.find(|letter| {
        depth += i32::from("<(".contains(letter)) - i32::from(">)".contains(letter));
        letter == ',' && depth == 0
    });
    Some(&arguments[..end?])
}
