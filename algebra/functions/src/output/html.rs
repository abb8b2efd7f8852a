//! What the HTML and XHTML output methods know about elements and attributes. Names are in lower case.

pub(super) const XHTML: &str = "http://www.w3.org/1999/xhtml";
/// The namespaces whose elements HTML5 writes without a prefix.
pub(super) const UNPREFIXED: [&str; 3] =
    [XHTML, "http://www.w3.org/2000/svg", "http://www.w3.org/1998/Math/MathML"];

fn among(name: &str, names: &str) -> bool {
    names.split(' ').any(|other| other == name)
}

/// Whether the element has no end tag.
pub(super) fn is_void(element: &str, html5: bool) -> bool {
    match element {
        "area" | "base" | "br" | "col" | "embed" | "hr" | "img" | "input" | "link" | "meta" | "param" => true,
        "command" | "keygen" | "source" | "track" | "wbr" => html5,
        "basefont" | "frame" | "isindex" => !html5,
        _ => false,
    }
}

/// Whether white space beside the element would show.
pub(super) fn is_inline(element: &str) -> bool {
    let names = "a abbr acronym applet area audio b basefont bdi bdo big br button canvas cite code data datalist \
        del dfn em embed font i iframe img input ins kbd keygen label map mark math meter noscript object output \
        picture progress q ruby s samp select small span strike strong sub sup svg textarea time tt u var video wbr";
    among(element, names) || element.contains('-')
}

/// Whether white space inside the element matters.
pub(super) fn is_formatted(element: &str) -> bool {
    matches!(element, "pre" | "script" | "style" | "title" | "textarea")
}

/// Whether the attribute is written as its name alone.
pub(super) fn is_boolean(attribute: &str) -> bool {
    let names = "allowfullscreen async autofocus autoplay checked compact controls declare default defer disabled \
        formnovalidate hidden ismap itemscope loop multiple muted nohref noresize noshade novalidate nowrap open \
        readonly required reversed selected";
    among(attribute, names)
}

/// Whether the attribute holds a URI.
pub(super) fn is_uri(element: &str, attribute: &str) -> bool {
    let elements = match attribute {
        "href" => "a area base link",
        "src" => "audio embed frame iframe img input script source track video",
        "action" => "form",
        "formaction" => "button input",
        "archive" | "classid" | "data" => "object",
        "background" => "body",
        "cite" => "blockquote del ins q",
        "codebase" => "applet object",
        "datasrc" => "button div input object select span table textarea",
        "for" => "script",
        "icon" => "command",
        "longdesc" => "frame iframe img",
        "manifest" => "html",
        "name" => "a",
        "poster" => "video",
        "profile" => "head",
        "usemap" => "img input object",
        _ => return false,
    };
    among(element, elements)
}
