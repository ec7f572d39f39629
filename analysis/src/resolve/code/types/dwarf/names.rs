//! Spells a type's name as the source does, and the same way for every compiler.

use itertools::Itertools;

use super::entries::{Die, Entries, MAX_REFERENCES};

/// The outermost namespaces and crates whose types are not the user's to change.
const LIBRARIES: [&str; 9] = ["std", "__gnu_cxx", "boost", "absl", "tbb", "core", "alloc", "hashbrown", "indexmap"];

/// What stands for a type without a name where its members are not read.
const ANONYMOUS: &str = "{...}";
const NAMING_MEMBERS: usize = 4;

/// What compilers write, and what people do. Applied in this order.
const SPELLINGS: [(&str, &str); 12] = [
    ("std::__cxx11::", "std::"),
    ("std::__1::", "std::"),
    ("(anonymous namespace)::", ""),
    (" >", ">"),
    ("std::basic_string<char, std::char_traits<char>, std::allocator<char>>", "std::string"),
    ("long long unsigned int", "unsigned long long"),
    ("long unsigned int", "unsigned long"),
    ("short unsigned int", "unsigned short"),
    ("long int", "long"),
    ("short int", "short"),
    (", alloc::alloc::Global>", ">"),
    (", std::hash::random::RandomState>", ">"),
];

pub fn respell(name: &str) -> String {
    let name = SPELLINGS.iter().fold(name.to_owned(), |name, (written, spoken)| name.replace(written, spoken));
    name.split_inclusive(['<', '>', ',']).map(with_const_first).collect()
}

/// `const long,` for gcc's `long const,`.
fn with_const_first(argument: &str) -> String {
    match argument.rsplit_once(" const").filter(|(ty, end)| end.len() == 1 && ty.ends_with(char::is_alphanumeric)) {
        Some((ty, end)) if !ty.starts_with("::") => {
            format!("{}const {}{end}", &ty[..ty.len() - ty.trim_start().len()], ty.trim_start())
        }
        _ => argument.to_owned(),
    }
}

/// `Vec<Order>` for `alloc::vec::Vec<shop::Order>`.
fn without_paths(name: &str) -> String {
    let is_in_path = |c: char| c.is_alphanumeric() || "_:{}#".contains(c);
    let runs = name.chars().chunk_by(|&c| is_in_path(c));
    let runs = runs.into_iter().map(|(_, run)| run.collect::<String>());
    runs.map(|run| run.rsplit("::").next().unwrap_or_default().to_owned()).collect()
}

/// A record's or a typedef's name, and whose it is.
pub struct Qualified {
    pub name: String,
    pub is_library: bool,
}

pub fn qualified<'a>(entries: &Entries<'a>, entry: &Die<'a>) -> Option<Qualified> {
    let declared = || entries.follow(entry, gimli::DW_AT_specification)?.name();
    let own = entry.name().or_else(declared)?;
    let scopes = std::iter::successors(entries.scope_of(entry), |scope| entries.scope_of(scope)).take(MAX_REFERENCES);
    let mut path = scopes.filter_map(|scope| scope.name()).collect_vec();
    path.reverse();
    let is_in_library = path.first().is_some_and(|outermost| LIBRARIES.contains(outermost));
    if !entry.is_rust() {
        return Some(Qualified { name: respell(&path.iter().chain([&own]).join("::")), is_library: is_in_library });
    }
    // Tuples, slices and boxes belong to no crate.
    let is_library = is_in_library || path.is_empty();
    let own = without_paths(&respell(own));
    // The reader knows the program's own types, but `Tag` needs its crate.
    let name = if is_in_library { format!("{}::{own}", path.join("::")) } else { own };
    Some(Qualified { name, is_library })
}

/// Whether a typedef says more to the reader than the type behind it. `value_type` and `__off_t` do not.
pub fn is_telling<'a>(entries: &Entries<'a>, typedef: &Die<'a>) -> bool {
    let is_member = || entries.scope_of(typedef).is_some_and(|scope| scope.tag() != gimli::DW_TAG_namespace);
    typedef.name().is_some_and(|name| !name.starts_with('_') && !name.contains('<')) && !is_member()
}

/// The name of any type, without reading its members.
pub fn spell<'a>(entries: &Entries<'a>, entry: Option<Die<'a>>) -> String {
    let (mut entry, mut suffix) = (entry, String::new());
    for _ in 0..MAX_REFERENCES {
        let Some(current) = entry else { return format!("void{suffix}") };
        let mark = match current.tag() {
            gimli::DW_TAG_pointer_type if current.name().is_some() && current.is_rust() => {
                return without_paths(&respell(current.name().unwrap_or_default())) + &suffix;
            }
            gimli::DW_TAG_pointer_type => " *",
            gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => " &",
            gimli::DW_TAG_array_type => "[]",
            gimli::DW_TAG_subroutine_type => return format!("function{suffix}"),
            gimli::DW_TAG_base_type => return respell(current.name().unwrap_or_default()) + &suffix,
            gimli::DW_TAG_typedef if !is_telling(entries, &current) => "",
            gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_atomic_type => "",
            _ => return qualified(entries, &current).map_or(ANONYMOUS.to_owned(), |found| found.name) + &suffix,
        };
        suffix = format!("{mark}{suffix}").replace("* *", "**");
        entry = entries.follow(&current, gimli::DW_AT_type);
    }
    ANONYMOUS.to_owned()
}

/// `{count, items}`, for a record without a name, such as the variables that an OpenMP region or a lambda shares.
pub fn by_members(children: &[Die]) -> String {
    let members =
        children.iter().filter(|child| child.tag() == gimli::DW_TAG_member).filter_map(Die::name).collect_vec();
    let more = if members.len() > NAMING_MEMBERS { ", ..." } else { "" };
    format!("{{{}{more}}}", members.iter().take(NAMING_MEMBERS).join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gcc_and_clang_give_one_spelling() {
        assert_eq!(
            respell("pair<const long unsigned int, std::vector<long long int> >"),
            "pair<const unsigned long, std::vector<long long>>"
        );
        assert_eq!(respell("pair<long int const, char* const>"), "pair<const long, char* const>");
        let text = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";
        assert_eq!(respell(text), "std::string");
    }

    #[test]
    fn rust_names_lose_their_paths() {
        let name = respell("(u64, alloc::vec::Vec<shop::main::{impl#0}::Order, alloc::alloc::Global>)");
        assert_eq!(without_paths(&name), "(u64, Vec<Order>)");
    }
}
