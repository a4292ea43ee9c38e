load:
  url: http://front:8080
  from: cluster
  rate: 10
  variables: {password: {secret: shop-login, key: PASSWORD}}
  login:
    - {name: login, method: POST, path: /login, body: {user: chaos, password: "{{password}}"}, capture: {token: $.token}}
  headers: {Authorization: "Bearer {{token}}"}
  steps:
    - {name: browse, path: /, expect: {contains: tea and cups}}
    - {name: order, method: POST, path: /orders, body: {ref: "{{id}}"}, expect: {status: 201}, capture: {order: $.id}}
    - {name: shipped, path: "/orders/{{order}}", expect: {json: {$.shipped: true}}, within: 10s}
