# The placeholder for a missing image, and the words of a category's name that select it.
# Each key is a file in drawings/, or else a Phosphor icon.
aperture: lens, optic
armchair: armchair, furniture, home
baby: baby, toddler
baby-carriage: pushchair, nursery
backpack: rucksack, backpack
barbell: fitness
barn: playset
bicycle: bike, cycling
book-open-text: novel, story, fiction, guide, book
books: trilogy, annual
boot: boot, brogue
bowl-steam: mixer, appliance, food, grocery
camera: camera, photography
car-profile: car, vehicle, motoring, mirror
cat: cat
chair: highchair, chair
clock: clock
coat-hanger: blazer, jacket, clothing, fashion
coffee: espresso machine, tea set, tableware
coffee-bean: grinder, coffee
coin-vertical: crown, florin
coins: coin, shilling
cooking-pot: cookware, kitchen
cpu: component
desk: table
desktop-tower: pc, computer
device-mobile: smartphone, phone
device-tablet: tablet
disc: disc
dog: dog, pet
dress: dress
dresser: sideboard
drill: drill, impact driver, power tool
envelope-simple: cover, postcard
faders: amplifier, studio
fish: fishing, aquarium
flower: dahlia tuber
flower-tulip: bulb
game-controller: controller, game
golf: golf, iron set, putter
guitar: guitar
hammer: tool, diy
hand-soap: lotion, grooming
handbag: handbag, shoulder bag
hard-hat: helmet
headlights: headlight
headphones: audio
headset: headset
high-heel: shoe
hoodie: jumper, cardigan, sportswear
image: picture, painting, watercolour, etching, poster, art
jar-label: tin, cream, inkwell
joystick: console
keyboard: keyboard, peripheral
lamp: lamp, lighting
lamp-pendant: lampshade
laptop: laptop
lego: building set
lego-smiley: figure
medal: medal
money: money
motorcycle: motorcycle
mouse: mouse
mower: mower, machinery
music-notes: music
necklace: necklace
needle: sewing, foot
newspaper: comic, magazine
package: collectable
paint-brush: craft
pen: ballpoint pen
pen-nib: pen
piano-keys: piano
plant: seed
postage: stamp
potted-plant: plant, garden
puzzle-piece: puzzle, toy
rabbit: figurine
ring: ring, jewellery
saw: saw
scissors: fabric, trimmer
screwdriver: chisel
sewing-machine: sewing machine, overlocker
shirt-folded: shirt
signpost: sign, advertising
sneaker: trainer
soccer-ball: sport
sparkle: earring
speaker-hifi: speaker, guitar amplifier
spray-bottle: parfum, fragrance, beauty
television: tv
tent: tent, camping, outdoor
tire: wheel
toolbox: tackle box
tote: tote bag, changing bag
vase: vase, pottery, antique
vinyl-record: vinyl, turntable, record
wallet: purse
watch: watch, watche, chronograph
yarn: yarn
