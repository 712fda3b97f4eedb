"""The synthetic dataset's taxonomy. Sessions visit a category's product kinds in this order."""

from typing import NamedTuple


class Department(NamedTuple):
    styles: tuple[str, ...]
    categories: dict[str, tuple[str, ...]]


DEPARTMENTS = {
    "Outdoors": Department(
        ("Ultralight", "Expedition", "Weekend", "All-Weather"),
        {
            "Camping": ("Tent", "Sleeping Bag", "Sleeping Mat", "Camp Stove", "Lantern"),
            "Hiking": ("Hiking Boots", "Hiking Socks", "Daypack", "Trekking Poles", "Compass"),
            "Climbing": ("Climbing Shoes", "Chalk Bag", "Harness", "Climbing Rope", "Belay Device"),
        },
    ),
    "Kitchen": Department(
        ("Classic", "Professional", "Compact", "Artisan"),
        {
            "Coffee": ("Espresso Machine", "Coffee Grinder", "Coffee Beans", "Tamper", "Milk Jug"),
            "Baking": ("Stand Mixer", "Mixing Bowl", "Cake Tin", "Piping Set", "Cake Stand"),
            "Cooking": ("Chef's Knife", "Chopping Board", "Whetstone", "Skillet", "Spatula"),
        },
    ),
    "Sports": Department(
        ("Starter", "Club", "Elite", "Everyday"),
        {
            "Running": ("Running Shoes", "Running Socks", "Running Shorts", "GPS Watch", "Flask"),
            "Cycling": ("Road Bike", "Bike Helmet", "Bike Lock", "Bike Lights", "Tyre Pump"),
            "Yoga": ("Yoga Mat", "Yoga Blocks", "Yoga Strap", "Leggings", "Bolster"),
        },
    ),
    "Electronics": Department(
        ("Pro", "Mini", "Travel", "Essential"),
        {
            "Photography": ("Camera", "Zoom Lens", "Memory Card", "Tripod", "Camera Bag"),
            "Computing": ("Laptop", "Laptop Sleeve", "Mouse", "Keyboard", "Monitor"),
            "Hi-Fi": ("Turntable", "Amplifier", "Speakers", "Speaker Cable", "Record Brush"),
        },
    ),
    "Garden": Department(
        ("Cottage", "Balcony", "Heritage", "Eco"),
        {
            "Growing": ("Raised Bed", "Compost", "Tomato Seeds", "Trowel", "Watering Can"),
            "Barbecue": ("Grill", "Charcoal", "Grill Tongs", "Skewers", "Grill Cover"),
            "Wildlife": ("Bird Feeder", "Bird Seed", "Bird Bath", "Nest Box", "Bee Hotel"),
        },
    ),
    "Pets": Department(
        ("Deluxe", "Natural", "Sturdy", "Budget"),
        {
            "Dogs": ("Dog Bed", "Dog Lead", "Dog Bowl", "Dog Food", "Chew Toy"),
            "Cats": ("Cat Tree", "Litter Tray", "Cat Litter", "Cat Food", "Catnip Mouse"),
            "Fish": ("Aquarium", "Aquarium Filter", "Aquarium Heater", "Gravel", "Fish Flakes"),
        },
    ),
    "Crafts": Department(
        ("Beginner's", "Studio", "Vintage", "Premium"),
        {
            "Painting": ("Easel", "Canvas Pack", "Oil Paints", "Brush Set", "Palette"),
            "Knitting": ("Knitting Needles", "Yarn", "Pattern Book", "Row Counter", "Yarn Bowl"),
            "Sewing": ("Sewing Machine", "Thread Set", "Fabric Shears", "Fabric", "Pincushion"),
        },
    ),
    "Music": Department(
        ("Student", "Stage", "Concert", "Retro"),
        {
            "Guitar": ("Electric Guitar", "Guitar Amp", "Guitar Strings", "Plectrums", "Capo"),
            "Piano": ("Digital Piano", "Piano Stool", "Sustain Pedal", "Songbook", "Metronome"),
            "Drums": ("Drum Kit", "Drumsticks", "Cymbal", "Practice Pad", "Ear Plugs"),
        },
    ),
}

BRANDS = {
    "Outdoors": ("Fellwick", "Scree & Tarn", "Larchway", "Stormhollow"),
    "Kitchen": ("Ovenby", "Copperwren", "Pellam", "Marrow Lane"),
    "Sports": ("Tempora", "Lapwell", "Strydon", "Kestle"),
    "Electronics": ("Ohmley", "Picowatt", "Farlume", "Tessel"),
    "Garden": ("Dibberly", "Loam & Leaf", "Hedgecott", "Verdwell"),
    "Pets": ("Pawlow", "Snoutwell", "Burrowby", "Finnock"),
    "Crafts": ("Thimbleby", "Madderwick", "Skeinhouse", "Quillow"),
    "Music": ("Fretwell", "Clefton", "Tonewick", "Rimsby"),
}
PRICES = {
    "Camping": (220, 110, 60, 45, 25),
    "Hiking": (130, 15, 65, 50, 20),
    "Climbing": (100, 18, 65, 150, 30),
    "Coffee": (420, 140, 12, 22, 15),
    "Baking": (300, 20, 16, 12, 28),
    "Cooking": (75, 35, 30, 50, 8),
    "Running": (110, 12, 30, 240, 16),
    "Cycling": (950, 65, 40, 35, 28),
    "Yoga": (40, 18, 10, 45, 42),
    "Photography": (780, 460, 25, 90, 55),
    "Computing": (900, 28, 30, 70, 230),
    "Hi-Fi": (280, 350, 320, 22, 14),
    "Growing": (85, 9, 3, 12, 18),
    "Barbecue": (260, 14, 13, 10, 35),
    "Wildlife": (20, 9, 45, 22, 17),
    "Dogs": (60, 18, 12, 32, 8),
    "Cats": (85, 20, 11, 24, 5),
    "Fish": (150, 38, 24, 9, 6),
    "Painting": (70, 22, 38, 20, 9),
    "Knitting": (11, 7, 16, 4, 21),
    "Sewing": (260, 15, 26, 14, 6),
    "Guitar": (480, 190, 9, 4, 15),
    "Piano": (640, 75, 28, 17, 24),
    "Drums": (620, 12, 130, 27, 16),
}
"""The typical price of each product kind, in the order of `Department.categories`."""
STORES = ("airport", "harbour", "high-street", "old-town", "retail-park")
AGE_RESTRICTED_KINDS = ("Chef's Knife", "Camp Stove", "Fabric Shears")
RECENT_PRODUCTS = (
    ("Solar", "Lantern"),
    ("Merino", "Hiking Socks"),
    ("Single-Origin", "Coffee Beans"),
    ("Cast-Iron", "Skillet"),
    ("Reflective", "Bike Helmet"),
    ("Cork", "Yoga Mat"),
    ("Carbon", "Tripod"),
    ("Cedar", "Nest Box"),
    ("Orthopaedic", "Dog Bed"),
    ("Alpaca", "Yarn"),
    ("Coated", "Guitar Strings"),
    ("Maple", "Drumsticks"),
)
"""Pairs of a style and a product kind."""
