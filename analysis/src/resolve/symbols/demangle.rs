//! Turns the linker's names back into those of the source.

use cpp_demangle::DemangleOptions;

/// What compilers append to the copies that they make of a function.
const CLONE_SUFFIXES: [&str; 6] = [".constprop.", ".isra.", ".part.", ".cold", ".lto_priv.", ".llvm."];

/// A Rust, C++ or Fortran symbol as it was written, without hash, parameters or the compiler's clone suffix.
pub(super) fn demangle(symbol: &str) -> String {
    if let Ok(name) = rustc_demangle::try_demangle(symbol) {
        return format!("{name:#}");
    }
    let end = CLONE_SUFFIXES.iter().filter_map(|suffix| symbol.find(suffix)).min().unwrap_or(symbol.len());
    let symbol = &symbol[..end];
    let cpp = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    let options = DemangleOptions::new().no_params().no_return_type();
    cpp.and_then(|name| name.demangle_with_options(&options).ok())
        .or_else(|| leading_names(symbol))
        .or_else(|| in_fortran_module(symbol))
        .unwrap_or_else(|| symbol.to_owned())
}

/// The demangler gives up on some template expressions. The names before the first template argument are still plain.
fn leading_names(symbol: &str) -> Option<String> {
    let rest = symbol.strip_prefix("_Z")?;
    let is_nested = rest.starts_with('N');
    let rest = rest.trim_start_matches(['N', 'K']);
    let (mut names, mut rest) = rest.strip_prefix("St").map_or((Vec::new(), rest), |rest| (vec!["std"], rest));
    while let Some(digits) = rest.find(|c: char| !c.is_ascii_digit()).filter(|&digits| digits > 0) {
        let (name, after) = rest[digits..].split_at_checked(rest[..digits].parse().ok()?)?;
        names.push(name);
        rest = if is_nested { after } else { "" };
    }
    (!names.is_empty()).then(|| names.join("::") + "<…>")
}

/// `module::name`, as gdb writes it. Compilers write Fortran's names in lower case, so their own marks stand out.
fn in_fortran_module(symbol: &str) -> Option<String> {
    let gfortran = || symbol.strip_prefix("__")?.split_once("_MOD_");
    let flang = || symbol.strip_prefix("_QM")?.split_once(['E', 'P']);
    let intel = || symbol.strip_suffix('_')?.split_once("_mp_").filter(|(module, _)| !module.starts_with('_'));
    let (module, name) = gfortran().or_else(flang).or_else(intel)?;
    let is_lower_case = |name: &str| !name.is_empty() && !name.contains(|letter: char| letter.is_ascii_uppercase());
    is_lower_case(module).then(|| format!("{module}::{name}"))
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn names_read_as_they_were_written() {
        assert_eq!(demangle("_ZN6solver4Grid4stepEiRKd"), "solver::Grid::step");
        assert_eq!(demangle("_ZN6solver4fill17h0123456789abcdefE"), "solver::fill");
        assert_eq!(demangle("walk.constprop.0"), "walk");
        assert_eq!(demangle("_Z3sumi.isra.0"), "sum");
        assert_eq!(demangle("TABLE.llvm.12345678901234567890"), "TABLE");
        assert_eq!(demangle("f"), "f");
        let hard = "_ZSt9__fill_a1IcEN9__gnu_cxx11__enable_ifIXsrSt9__is_byteIT_E7__valueEvE6__typeEPS3_S7_RKS3_";
        assert_eq!(demangle(hard), "std::__fill_a1<…>");
    }

    #[test]
    fn each_fortran_compilers_module_names_read_alike() {
        for symbol in
            ["__fields_MOD_rho", "_QMfieldsErho", "_QMfieldsPrho", "fields_mp_rho_", "__fields_MOD_rho.isra.0"]
        {
            assert_eq!(demangle(symbol), "fields::rho", "{symbol}");
        }
        assert_eq!(demangle("gmp_mp_add"), "gmp_mp_add");
    }
}
